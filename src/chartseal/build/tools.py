"""What is slow to load, loaded once in each process."""

import hashlib
from collections.abc import Callable, Container, Sequence
from datetime import date
from functools import lru_cache
from importlib.resources import files
from pathlib import Path

from chartseal.omop.events import Mapper
from chartseal.omop.terms import Terms
from chartseal.omop.vocabulary import Vocabulary
from chartseal.record import Identity, Note
from chartseal.text import (
    ClinicalPrivacyDocument,
    ClinicalPrivacyOptions,
    ClinicalPrivacyProcessor,
    ClinicalPrivacyResult,
    Known,
    load_processor,
)
from chartseal.text.tagger import Tagger
from chartseal.workspace import Policy


def mapper(index: Path | None, policy: Policy) -> Mapper:
    return _mapper(index, tuple(policy.sources.code_systems.items()))


def processor(policy: Policy) -> ClinicalPrivacyProcessor:
    model = policy.notes.model
    paths = Path(model).rglob("*") if model else ()
    return _processor(model, max((path.stat().st_mtime_ns for path in paths), default=0))


def recognise(
    policy: Policy, documents: Sequence[ClinicalPrivacyDocument], transcripts: Container[str] = ()
) -> list[ClinicalPrivacyResult]:
    """What a build releases, and so what an audit measures. `transcripts` holds the ids of those that were spoken."""
    if heard := [document for document in documents if document.id in transcripts]:
        from chartseal.deid.spoken import with_marks

        marked = {document.id: document for document in with_marks(processor(policy), heard)}
        documents = [marked.get(document.id, document) for document in documents]
    return processor(policy).process_batch(documents) if documents else []


def recogniser(policy: Policy) -> str:
    """What an audit is an audit of."""
    spoken = b"".join(files("chartseal.deid").joinpath(name).read_bytes() for name in ("spoken.py", "sounds.py"))
    identity = hashlib.sha256(processor(policy).identity.encode() + spoken.replace(b"\r\n", b"\n")).hexdigest()
    return identity + ("+wide" if policy.notes.wide else "")


def trained_on(policy: Policy) -> Callable[[str], bool]:
    """Says whether `chartseal train` made the policy's recogniser from a note, which then cannot measure it."""
    adapted = Path(policy.notes.model, "tagger.json").is_file() if policy.notes.model else False
    return (Tagger.load(policy.notes.model) if adapted else Tagger.bundled()).learned_from


def options(policy: Policy, language: str = "auto") -> ClinicalPrivacyOptions:
    return _options(language, policy.notes.wide)


def language_of(note: Note, detected: str, policy: Policy) -> tuple[str, str]:
    """A note's language, and what to tell the recogniser. Systems declare their default, so the text comes first."""
    declared = note.language.replace("_", "-").partition("-")[0].lower()
    if detected != "und":
        return detected, detected if detected == declared else "auto"
    language = (
        declared if 2 <= len(declared) <= 3 and declared.isascii() and declared.isalpha() else policy.notes.language
    )
    return language, "auto" if language == "und" else language


def known(identity: Identity, concealed: tuple[str, ...] = ()) -> Known:
    return Known(
        names=identity.names,
        clinicians=identity.clinicians,
        numbers=identity.numbers,
        contacts=identity.contacts,
        addresses=identity.addresses,
        organisations=identity.organisations,
        birth_dates=tuple(filter(_is_day, identity.birth_dates)),
        concealed=concealed,
    )


def _is_day(text: str) -> bool:
    try:
        date.fromisoformat(text[:10])
    except ValueError:
        return False
    return True


@lru_cache
def _options(language: str, wide: bool) -> ClinicalPrivacyOptions:
    """The processor checks each distinct object once."""
    return ClinicalPrivacyOptions(language=language, profile="release", wide=wide)


@lru_cache(maxsize=1)
def _mapper(index: Path | None, code_systems: tuple[tuple[str, str], ...]) -> Mapper:
    return Mapper(Terms(Vocabulary(index), dict(code_systems)))


@lru_cache(maxsize=1)
def _processor(model: str, _modified: int) -> ClinicalPrivacyProcessor:
    return load_processor(model or None)
