"""Scrub one recording or one DICOM file. That is no release: there is no audit, no profile and no gate."""

import hmac
import secrets
import wave
from collections import Counter
from functools import partial
from io import BytesIO
from pathlib import Path

from msgspec import Struct

from chartseal import atomic
from chartseal.deid import audio, dates, spoken
from chartseal.errors import InputError, RefusedError
from chartseal.sources.unreadable import UnreadableError
from chartseal.text import ClinicalPrivacyDocument, ClinicalPrivacyOptions, ClinicalPrivacyProcessor, Known
from chartseal.text.processor import load_processor

_MIN_KEY_BYTES = 32


class ScrubbedRecording(Struct, frozen=True):
    """`cuts` are in seconds of the source. `unheard` counts those of speech that the transcript has no words for."""

    out: Path
    seconds: float
    seconds_cut: float
    cuts: list[tuple[float, float]]
    unheard: int
    spans: dict[str, int]
    transcript: str
    warnings: list[str]


class ScrubbedImage(Struct, frozen=True):
    out: Path
    frames: int
    text_lines: int
    dropped: dict[str, int]
    warnings: list[str]


def scrub_recording(
    source: str | Path,
    out: str | Path,
    *,
    model: str = "",
    options: ClinicalPrivacyOptions | None = None,
    processor: ClinicalPrivacyProcessor | None = None,
    known: Known | None = None,
) -> ScrubbedRecording:
    """Writes 16 kHz mono FLAC, or WAV if `out` ends in `.wav`. `model` is a Whisper model's name or folder."""
    from chartseal.sources.recordings import decode, locate, transcriber

    source, out = _paths(source, out)
    if out.suffix.lower() not in (".flac", ".wav", ""):
        raise InputError(f"{out}: a recording is written as FLAC or WAV. End the name in .flac or .wav.")
    options, processor = options or ClinicalPrivacyOptions(profile="release"), processor or load_processor()
    try:
        with source.open("rb") as stream:
            samples = decode(stream).samples
        heard = transcriber(locate(model)).transcribe(samples, options.language.partition("-")[0].lower())
    except UnreadableError as fault:
        raise InputError(f"{source}: {fault}. Nothing was written.") from None
    documents = spoken.with_marks(processor, [ClinicalPrivacyDocument("1", heard.text, options, known)])
    (result,) = processor.process_batch(documents)
    if result.text is None:
        raise InputError(f"{source}: {result.error} Nothing was written.")
    cuts = audio.cuts(samples, heard.words, heard.unheard, [(span.start, span.end) for span in result.spans])
    kept = audio.excise(samples, cuts)
    atomic.write(out, _wav(kept) if out.suffix.lower() == ".wav" else audio.to_flac(kept))
    return ScrubbedRecording(
        out,
        round(len(samples) / audio.RATE, 2),
        round(max(len(samples) - len(kept), 0) / audio.RATE, 2),
        [(start / 1000, end / 1000) for start, end in cuts],
        len(heard.unheard),
        Counter(span.label for span in result.spans),
        result.text,
        list(result.warnings) if heard.text else ["no_speech"],
    )


def scrub_image(
    source: str | Path, out: str | Path, *, key: bytes | None = None, date_shift_days: int | None = None
) -> ScrubbedImage:
    """Files that are scrubbed with one `key` keep their references and intervals. By default the key is new."""
    from chartseal.sources.images import Pseudonyms, clean, dicom, known_from, pixels, quietly, without_text

    source, out = _paths(source, out)
    if key is not None and len(key) < _MIN_KEY_BYTES:
        raise InputError(f"The key must be at least {_MIN_KEY_BYTES} bytes.")
    if date_shift_days is not None and not 0 < abs(date_shift_days) <= 36_500:
        raise InputError("The date shift must be a number of days other than 0, and within 100 years.")
    key, dropped = key or secrets.token_bytes(_MIN_KEY_BYTES), Counter[str]()
    try:
        with quietly(), source.open("rb") as stream:
            dataset = dicom.parse(stream)
            if obstacle := dicom.obstacle(dataset):
                raise RefusedError(f"{source} cannot be cleaned: {obstacle}. Nothing was written.")
            whose = dicom.text(dataset, "PatientID") or dicom.text(dataset, "StudyInstanceUID")
            keyed = hmac.digest(key, b"patient\0" + whose.encode(errors="replace"), "sha256")
            days = date_shift_days or (1 + int.from_bytes(keyed[17:]) % dates.MAX_SHIFT) * (1 if keyed[16] % 2 else -1)
            pseudonyms = Pseudonyms(key, keyed[:16].hex(), partial(_shifted, days), known_from(dataset))
            face, lines = dicom.face(dataset), without_text(dataset)
            content = clean(dataset, pseudonyms, dropped)
    except UnreadableError as fault:
        raise InputError(f"{source}: {fault}. Nothing was written.") from None
    except pixels.PixelError as fault:
        raise RefusedError(f"{source} cannot be cleaned: {fault}. Nothing was written.") from None
    atomic.write(out, content)
    warnings = [f"It may show a face, which is not removed, so a release would withhold it: {face}."] if face else []
    return ScrubbedImage(out, int(dataset.get("NumberOfFrames") or 1), lines, dict(sorted(dropped.items())), warnings)


def _shifted(days: int, day: str) -> str:
    """A date that stands for "unknown" would show the shift."""
    return dates.shift(day, days) if "1900" < day < "2200" and day not in dates.PLACEHOLDERS else ""


def _paths(source: str | Path, out: str | Path) -> tuple[Path, Path]:
    source, out = Path(source), Path(out)
    if out.is_dir() or not out.absolute().parent.is_dir():
        raise InputError(f"{out} is a folder, or its folder does not exist. Name a file in an existing folder.")
    if out.exists() and out.samefile(source):
        raise InputError("The output would overwrite the input. Give it a name of its own.")
    return source, out


def _wav(samples: audio.Samples) -> bytes:
    content = BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, audio.RATE, len(samples), "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    return content.getvalue()
