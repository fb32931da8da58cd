"""A recording that an index lists becomes a fact whose note is its transcript."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from chartseal import atomic
from chartseal.deid.audio import to_flac
from chartseal.errors import needs_extra
from chartseal.record import Fact, Item, Media, Note
from chartseal.sources.files import File
from chartseal.sources.store import Store
from chartseal.sources.unreadable import UnreadableError
from chartseal.workspace.policy import Licence

with needs_extra("audio"):
    from chartseal.sources.audio.decode import decode
    from chartseal.sources.audio.models import locate
    from chartseal.sources.audio.transcribe import Transcript, transcriber

__all__ = ["Recording", "Transcript", "decode", "locate", "transcriber"]


@dataclass(frozen=True)
class Recording:
    """`model` is None where no note is released, so that there is nothing to transcribe for."""

    files: tuple[File, ...]
    size: int
    listed: Fact
    model: Path | None
    licence: Licence
    store: Store

    def read(self, dropped_fields: Counter[str]) -> Iterator[tuple[int, Item]]:
        key = f"Recording/{self.listed.key.removeprefix('Note/').removeprefix('Note/')}"
        try:
            note, media = self._heard(key, dropped_fields)
        except UnreadableError as fault:
            note, media = Note(unreadable=str(fault)), Media("transcript", key)
        yield 1, replace(self.listed, key=key, notes=(note,), media=media)

    def _heard(self, key: str, dropped_fields: Counter[str]) -> tuple[Note, Media]:
        if self.model is None:
            raise UnreadableError("the policy releases no notes")
        with self.files[0].open() as stream:
            samples, has_video = decode(stream)
        declared, model = self.listed.notes[0].language, transcriber(self.model)
        language = declared.partition("-")[0].lower()
        inputs = (model.identity, language.encode(), samples.data)
        transcript = self.store.remembered(
            "transcripts", inputs, lambda: model.transcribe(samples, language), Transcript
        )
        if not transcript.text:
            raise UnreadableError("no speech could be made out in the recording")
        media = Media("transcript", key)
        if self.licence.audio:
            file = self.store.keep(to_flac(samples))
            media = replace(media, file=file, words=transcript.words, unheard=transcript.unheard)
        else:
            dropped_fields["Recording.audio, which the licence does not cover"] += 1
        if has_video and self.licence.video:
            media = replace(media, video=self._keep_video())
        elif has_video:
            dropped_fields["Recording.video, which the licence does not cover"] += 1
        return Note(transcript.text, declared, "transcript"), media

    def _keep_video(self) -> str:
        name = (
            sha256(self.listed.patient.encode() + b"\0" + self.listed.key.encode()).hexdigest() + self.files[0].suffix
        )
        with self.files[0].open() as stream, atomic.replacing(self.store.folder / name) as out:
            shutil.copyfileobj(stream, out)
        return name
