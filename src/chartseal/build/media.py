"""The deid stage for sound and images. The gate asks for a unit's files only once it has found nothing against them."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from chartseal import atomic
from chartseal.build.normalised import Case
from chartseal.deid import audio, dates
from chartseal.record import Media
from chartseal.release import Person
from chartseal.text import ClinicalPrivacyResult, Known
from chartseal.workspace import Keys, Policy

MAX_SERIES_BYTES = 4 * 2**30

_SEXES = {"female": "F", "male": "M", "other": "O"}


@dataclass(frozen=True, repr=False)
class Renderer:
    """For one person. `folder` holds what the readers kept: audio as FLAC, and images whose text is blacked out."""

    folder: Path
    policy: Policy
    keys: Keys
    release_year: int
    person_ref: bytes
    person: Person
    known: Known
    dropped_fields: Counter[str]

    def sound(self, media: Media, transcript: ClinicalPrivacyResult) -> bytes:
        from chartseal.sources.recordings import decode

        with (self.folder / media.file).open("rb") as stream:
            samples = decode(stream).samples
        replaced = [(span.start, span.end) for span in transcript.spans]
        return audio.to_flac(audio.excise(samples, audio.cuts(samples, media.words, media.unheard, replaced)))

    def is_too_large(self, series: Sequence[Media]) -> bool:
        return sum((self.folder / media.file).stat().st_size for media in series) > MAX_SERIES_BYTES

    def images(self, series: Sequence[Media]) -> list[bytes]:
        """In the order of their instance numbers."""
        from chartseal.sources.images import Pseudonyms, clean, dicom, quietly

        calendar = dates.Calendar(dates.offset(self.keys, self.person_ref), self.policy.dates, self.release_year)
        pseudonyms = Pseudonyms(
            self.keys.mac("ids", "dicom", self.policy.licence.reference),
            str(self.person.id),
            lambda day: calendar[day][0],
            self.known,
            _SEXES.get(self.person.profile.get("sex") or "", ""),
        )
        cleaned = []
        for media in series:
            with quietly(), (self.folder / media.file).open("rb") as stream:
                dataset = dicom.parse(stream)
                number = dicom.text(dataset, "InstanceNumber")
                place = int(number) if number.isdecimal() else 0, pseudonyms.uid(dataset.SOPInstanceUID)
                cleaned.append((place, clean(dataset, pseudonyms, self.dropped_fields)))
        return [content for _, content in sorted(cleaned)]

    def keep_videos(self, case: Case, unit_id: str, videos: Path) -> None:
        """In the vault, under their unit's id. They are the originals: nothing of them is de-identified."""
        for source in (self.folder / item.media.video for item in case.items if item.media and item.media.video):
            videos.mkdir(exist_ok=True)
            with source.open("rb") as original, atomic.replacing(videos / f"{unit_id}{source.suffix}") as out:
                shutil.copyfileobj(original, out)
