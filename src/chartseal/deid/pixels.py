"""Black out burned-in text, in every frame, whatever the header says of it. All other pixels keep their values.

Pixels are always decoded and written plain, so a codec's comments and the unused bits of a sample are left behind.
"""

import hashlib
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.encaps import generate_frames
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import as_pixel_options, pack_bits
from pydicom.uid import (
    ExplicitVRLittleEndian,
    JPEG2000TransferSyntaxes,
    JPEGBaseline8Bit,
    JPEGLSTransferSyntaxes,
    JPEGTransferSyntaxes,
)

from chartseal.deid import codestreams, ocr

Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""

MAX_PIXEL_BYTES = 2**31
MAX_FRAMES = 100_000
MAX_FRAME_PIXELS = 100_000_000

_GREY, _PALETTE = ("MONOCHROME1", "MONOCHROME2"), "PALETTE COLOR"
_MAX_PASSES = 8
# pydicom would try GDCM first, which ends the whole process on some damaged frames. It alone reads lossless
# and 12-bit JPEG.
_PLUGINS = {
    **dict.fromkeys(JPEGTransferSyntaxes, "gdcm"),
    JPEGBaseline8Bit: "pillow",
    **dict.fromkeys(JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys(JPEG2000TransferSyntaxes, "pylibjpeg"),
}
_STATED_SHAPES = {
    **dict.fromkeys(JPEGTransferSyntaxes, codestreams.jpeg_shape),
    **dict.fromkeys(JPEGLSTransferSyntaxes, codestreams.jpeg_ls_shape),
    **dict.fromkeys(JPEG2000TransferSyntaxes, codestreams.jpeg_2000_shape),
}


class PixelError(Exception):
    """Its message is the reason that the report gives."""


class Pixels(NamedTuple):
    """`frames` has the axes frame, row, column and sample. `palette` gives the colour of each index."""

    frames: NDArray[Any]
    photometric: str
    palette: NDArray[np.uint8] | None
    window: tuple[float, float] | None

    @property
    def identity(self) -> list[bytes | memoryview]:
        """Everything that decides what is found."""
        layout = repr((self.frames.shape, self.frames.dtype, self.photometric, self.window)).encode()
        palette = b"" if self.palette is None else self.palette.tobytes()
        return [ocr.identity(), Path(__file__).read_bytes(), layout, palette, self.frames.data]


def decode(dataset: Dataset) -> Pixels:
    try:
        shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
        options = as_pixel_options(dataset, allow_excess_frames=False)
        _check_shape(dataset, shape, options.get("extended_offsets"))
        syntax = dataset.file_meta.TransferSyntaxUID
        run = partial(get_decoder(syntax).as_array, dataset, decoding_plugin=_PLUGINS.get(syntax, ""), **options)
        array, described = codestreams.apart(run) if _PLUGINS.get(syntax) == "gdcm" else run()
        frames = np.array(array.reshape(shape), array.dtype.newbyteorder("<"), order="C")
        photometric = str(described["photometric_interpretation"]) if shape[3] == 1 else "RGB"
        if photometric not in (*_GREY, _PALETTE) and shape[3] != 3:
            raise ValueError
        palette = None
        if photometric == _PALETTE:
            indexes = np.arange(2 ** min(dataset.BitsAllocated, 16)).astype(frames.dtype)
            palette = _stretched(apply_color_lut(indexes, dataset)[:, :3])
        return Pixels(frames, photometric, palette, _window(dataset))
    except (PixelError, MemoryError):
        raise
    except Exception:  # Each codec has errors of its own, and some quote the header.
        raise PixelError("its pixels cannot be decoded") from None


def find_text(pixels: Pixels) -> list[Box]:
    """What is found in one frame is blacked out in all, and each is looked at again until nothing more is found."""
    boxes: list[Box] = []
    painted = np.zeros(pixels.frames.shape[1:3], np.bool_)
    for frame in {hashlib.sha256(frame).digest(): frame for frame in pixels.frames}.values():
        picture = shown(pixels, frame)
        for _ in range(_MAX_PASSES):
            for left, top, right, bottom in boxes:
                # A black bar would itself look like print, so here a box takes the colour of its background.
                if (area := picture[top:bottom, left:right]).size:
                    area[:], painted[top:bottom, left:right] = np.median(area, axis=(0, 1)), True
            found = [_padded(outline) for outline in ocr.find_text(picture, painted)]
            if not (found := [box for box in found if not any(_inside(box, old) for old in boxes)]):
                break
            boxes += found
        else:
            raise PixelError("text in its pixels could not be blacked out")
    return boxes


def shown(pixels: Pixels, frame: NDArray[Any]) -> ocr.Picture:
    """As a viewer could show it. A deep frame gets three windows, one in each colour, so that faint text shows."""
    if pixels.palette is not None:
        return np.asarray(pixels.palette[frame[..., 0]], np.uint8)
    if frame.shape[2] == 3:
        return _stretched(frame)
    if frame.itemsize == 1:
        return _stretched(frame).repeat(3, axis=2)
    levels, places, counts = np.unique(frame, return_inverse=True, return_counts=True)
    # Each level takes room by the root of its count, so flat print stands clear of a flat background beside it.
    room = np.sqrt(counts)
    equalised = _stretched(np.cumsum(room) - room / 2)[places].reshape(frame.shape)
    windowed = _stretched(frame.astype(np.float64).clip(*(pixels.window or (levels[0], levels[-1]))))
    return np.concatenate([_stretched(frame), equalised, windowed], axis=2)


def black_out(dataset: Dataset, pixels: Pixels, boxes: list[Box]) -> None:
    """Puts the pixels into `dataset`, uncompressed and little-endian."""
    frames = pixels.frames
    if pixels.palette is not None:
        black = int(pixels.palette[: int(frames.max()) + 1].sum(axis=1).argmin())
    elif pixels.photometric in _GREY:
        black = frames.max() if pixels.photometric == "MONOCHROME1" else frames.min()
    else:
        black = 0
    for left, top, right, bottom in boxes:
        frames[:, top:bottom, left:right] = black
    if not dataset.file_meta.TransferSyntaxUID.is_little_endian:
        _swap_tables(dataset)
    if dataset.file_meta.TransferSyntaxUID.keyword.startswith(("JPEGBaseline", "JPEGExtended")):
        dataset.LossyImageCompression = "01"
    _describe(dataset, frames)
    content = pack_bits(frames.ravel()) if dataset.BitsAllocated == 1 else frames.tobytes()
    dataset.add_new("PixelData", "OB" if frames.itemsize == 1 else "OW", content + b"\0" * (len(content) % 2))
    dataset.PhotometricInterpretation = pixels.photometric
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian


def _describe(dataset: Dataset, frames: NDArray[Any]) -> None:
    """A compressed frame may have more bits than its header says, and a viewer would cut those from plain pixels."""
    signed = int(frames.dtype.kind == "i")
    stored = max(dataset.BitsStored, max(int(frames.max()), ~int(frames.min())).bit_length() + signed)
    numbers = dict(zip(("Rows", "Columns", "SamplesPerPixel"), frames.shape[1:], strict=True))
    numbers |= {"BitsAllocated": 1 if dataset.BitsAllocated == 1 else 8 * frames.itemsize, "BitsStored": stored}
    numbers |= {"HighBit": stored - 1, "PixelRepresentation": signed}
    for keyword, number in (numbers | ({"PlanarConfiguration": 0} if frames.shape[3] == 3 else {})).items():
        dataset.add_new(keyword, "US", number)


def _check_shape(dataset: Dataset, shape: tuple[int, int, int, int], offsets: Any) -> None:
    count, rows, columns, samples = shape
    if count > MAX_FRAMES:
        raise PixelError(f"it has more than {MAX_FRAMES:,} frames")
    if rows * columns > MAX_FRAME_PIXELS:
        raise PixelError(f"a frame has more than {MAX_FRAME_PIXELS:,} pixels")
    if count * rows * columns * samples * max(dataset.BitsAllocated / 8, 1) > MAX_PIXEL_BYTES:
        raise PixelError(f"its pixels are over the limit of {MAX_PIXEL_BYTES >> 30} GiB")
    if stated := _STATED_SHAPES.get(dataset.file_meta.TransferSyntaxUID):
        # Folded to another width, print would also escape the search for text.
        frames = generate_frames(dataset.PixelData, number_of_frames=count, extended_offsets=offsets)
        if any(stated(frame) != shape[1:] for frame in islice(frames, count)):
            raise PixelError("its compressed pixels have another size than its header says")


def _swap_tables(dataset: Dataset) -> None:
    """Colour and grey tables are bytes in the order of the file that they came from."""
    try:
        for element in dataset.iterall():
            if element.VR == "OW" and element.keyword.endswith(("LUTData", "TableData")) and element.value:
                element.value = np.frombuffer(element.value, ">u2").astype("<u2").tobytes()
    except Exception:
        raise PixelError("its header is damaged") from None


def _window(dataset: Dataset) -> tuple[float, float] | None:
    """The header's first window, in stored values."""
    try:
        centre, width = (float(np.ravel(dataset[name].value)[0]) for name in ("WindowCenter", "WindowWidth"))
        slope, intercept = float(dataset.get("RescaleSlope") or 1), float(dataset.get("RescaleIntercept") or 0)
    except (KeyError, TypeError, ValueError):
        return None
    low, high = sorted((centre + side * width / 2 - intercept) / (slope or 1) for side in (-1, 1))
    return (low, high) if low < high else None


def _stretched(values: NDArray[Any]) -> NDArray[np.uint8]:
    low, high = float(values.min()), float(values.max())
    return ((values.astype(np.float32) - low) * (255 / (high - low or 1))).round().clip(0, 255).astype(np.uint8)


def _padded(outline: ocr.Outline) -> Box:
    """The detector can stop a character short at either end of a line."""
    left, top, width, height = cv2.boundingRect(outline)
    along, across = min(width, height) * 2 // 3, 1 + min(width, height) // 8
    sideways, upwards = (along, across) if width >= height else (across, along)
    return max(left - sideways, 0), max(top - upwards, 0), left + width + sideways, top + height + upwards


def _inside(box: Box, other: Box) -> bool:
    return other[0] <= box[0] and other[1] <= box[1] and box[2] <= other[2] and box[3] <= other[3]
