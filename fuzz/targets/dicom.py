"""DICOM files, from their bytes to a cleaned copy. The search for text is left out, as it takes seconds a frame."""

import io
import os
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, dcmwrite, uid
from pydicom.dataelem import RawDataElement

from chartseal.demo.hospital import patients
from chartseal.demo.media import ultrasound
from chartseal.sources.images import Pseudonyms, clean, dicom, known_from, pixels, quietly
from chartseal.sources.unreadable import UnreadableError
from fuzz import mutations, sources
from fuzz.harness import check_unquoted
from tests.media.test_dicom import jpeg

_SYNTAXES = (
    *(uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian),
    *(uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless),
)
_TYPES = ("US", "SS", "UL", "FD", "AT", "IS", "DS", "CS", "LO", "PN", "DA", "UI", "OB", "OW", "SQ", "UN")
_NUMBERS = (0, 1, 2, 3, 4, 8, 12, 16, 32, 64, 9999, 65535)


def _let_a_child_crash() -> None:
    """A codec that runs apart may do so, and libFuzzer's inherited handlers would report it."""
    for fault in (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL):
        signal.signal(fault, signal.SIG_DFL)


os.register_at_fork(after_in_child=_let_a_child_crash)


def seeds() -> Iterator[bytes]:
    patient = next(patients(1))
    for number, syntax in enumerate(_SYNTAXES):
        dataset = ultrasound(patient)
        picture = np.arange(3 * 32 * 32).reshape(32, 32, 3)
        if number % 2:
            dataset.set_pixel_data(picture.astype(np.uint8), "RGB", 8)
        else:
            dataset.set_pixel_data(picture.reshape(3, 32, 32).astype(np.uint16), "MONOCHROME2", 12)
        dataset.update({"WindowCenter": 40, "WindowWidth": 400, "AnatomicRegionSequence": [code := Dataset()]})
        code.update({"CodeValue": "T-71000", "CodingSchemeDesignator": "SRT", "CodeMeaning": "Kidney"})
        if syntax.is_compressed:
            dataset.compress(syntax)
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(out := io.BytesIO(), enforce_file_format=True)
        yield out.getvalue()
    for syntax in (uid.JPEGBaseline8Bit, uid.JPEGLosslessSV1):
        jpeg(syntax).save_as(out := io.BytesIO(), enforce_file_format=True)
        yield out.getvalue()
    yield from sources.public("dicom/*.zip")


def mutate(data: bytes, dice: mutations.Dice) -> bytes:
    """One element gets another value or type, or comes from a donor; or a byte of the pixels changes."""
    with suppress(Exception), quietly():
        dataset, donor = (dcmread(io.BytesIO(each), force=True) for each in (data, dice.donor()))
        tag, choice = dice.choice(list(dataset.keys())), dice.random()
        if choice < 0.1:
            del dataset[tag]
        elif choice < 0.3:
            dataset.add(donor[dice.choice(list(donor.keys()))])
        elif choice < 0.6:
            content = bytearray(dataset.PixelData)
            content[dice.randrange(min(len(content), dice.choice((64, 200, 9999))))] = dice.choice(_NUMBERS) % 256
            dataset.PixelData = bytes(content)
        else:
            kind = dice.choice(_TYPES) if dice.random() < 0.3 else dataset[tag].VR
            value = dice.choice(_NUMBERS).to_bytes(2, "little") if kind == "US" else dice.bytes()
            dataset[tag] = RawDataElement(tag, kind, len(value), value, 0, False, True)
        dcmwrite(out := io.BytesIO(), dataset)
        return out.getvalue()
    return mutations.raw(data, dice)


def check(data: bytes, _folder: Path) -> None:
    dropped = Counter[str]()
    try:
        with quietly():
            _clean(dicom.parse(io.BytesIO(data)), dropped)
    except (UnreadableError, pixels.PixelError) as fault:
        check_unquoted(str(fault))
    check_unquoted(*dropped)


def _clean(dataset: Dataset, dropped: Counter[str]) -> None:
    known, report = known_from(dataset), dicom.report(dataset)
    dicom.time(dataset, "Series", "Acquisition", "Study", "Content")
    check_unquoted(obstacle := dicom.obstacle(dataset), dicom.face(dataset), report.unreadable if report else "")
    if not obstacle:
        decoded = pixels.decode(dataset)
        pixels.shown(decoded, decoded.frames[0])
        pixels.black_out(dataset, decoded, [(0, 0, 2, 2)])
        again = dicom.parse(io.BytesIO(clean(dataset, Pseudonyms(b"k", "p", str, known), dropped)))
        assert np.array_equal(pixels.decode(again).frames, decoded.frames), "the copy has other pixels"
