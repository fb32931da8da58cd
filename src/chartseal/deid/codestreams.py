"""Guards around native codecs, which trust a frame: they allocate the size that it states, and abort if it is wrong."""

import faulthandler
import os
import pickle
import resource
from collections.abc import Callable
from struct import unpack_from
from typing import TypeVar, cast

Decoded = TypeVar("Decoded")

# ITU-T T.81 table B.1, and T.87's own start of frame for JPEG-LS.
_STARTS_OF_FRAME = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_JPEG_2000 = b"\xff\x4f\xff\x51"


def jpeg_shape(frame: bytes) -> tuple[int, int, int]:
    """Rows, columns and samples of JPEG or JPEG-LS. A damaged frame raises `ValueError`, or an error of unpacking."""
    at = 2
    while frame[at] == 0xFF:
        if frame[at + 1] in _STARTS_OF_FRAME:
            return unpack_from(">HHB", frame, at + 5)
        at += 1 if frame[at + 1] == 0xFF else 2 + unpack_from(">H", frame, at + 2)[0]
    raise ValueError


def jpeg_ls_shape(frame: bytes) -> tuple[int, int, int]:
    """CharLS takes many seconds to refuse even the smallest frame that has no end marker."""
    if b"\xff\xd9" not in frame:
        raise ValueError
    return jpeg_shape(frame)


def jpeg_2000_shape(frame: bytes) -> tuple[int, int, int]:
    """From the SIZ segment (ITU-T T.800 section A.5.1), which some writers wrap in a JP2 file."""
    right, bottom, left, top, samples = unpack_from(">8x4I16xH", frame, frame.index(_JPEG_2000))
    return bottom - top, right - left, samples


def apart(decode: Callable[[], Decoded]) -> Decoded:
    """In a child process, for a codec that aborts on a damaged frame. Any failure raises `ValueError`."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            # A core file would hold the image, and the codec's own complaints name no file.
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            faulthandler.disable()
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            os.close(reading)
            with os.fdopen(writing, "wb") as out:
                pickle.dump(decode(), out)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading, "rb") as result:
        content = result.read()
    if os.waitpid(child, 0)[1]:
        raise ValueError
    return cast(Decoded, pickle.loads(content))
