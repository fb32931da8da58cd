"""Which reader takes which source. A file that looks like data and that no reader takes stops the build."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from chartseal.errors import InputError
from chartseal.sources import cdm, fhir, hl7, media, notes
from chartseal.sources.cdm import databases
from chartseal.sources.files import File, discover
from chartseal.sources.part import Context, Part

Claim = Callable[[Sequence[File], Context], Iterator[Part]]

READERS: tuple[Claim, ...] = (
    media.claim,
    notes.claim_documents,
    fhir.claim,
    hl7.claim,
    cdm.claim,
    notes.claim_tables,
    notes.claim_cda,
)
"""Each is offered the files that the ones before it left."""

_URL = re.compile(r"([A-Za-z][\w+.-]+)://(?:[^/]*@)?([^/?#]*)")
_DATA_SUFFIXES = {".json", ".ndjson", ".jsonl", ".xml", ".hl7", ".csv", ".tsv", ".parquet", ".zip", ".tar", ".tgz"}
_DATA_SUFFIXES |= {".xlsx", ".xls", ".duckdb", ".sqlite"}
_FORMATS = (
    "FHIR R4 as JSON or NDJSON in UTF-8, HL7v2, an OMOP CDM export, C-CDA, DICOM, "
    "or a table with a 'patient_id' column and a 'text' or 'file' column"
)


class Sources(NamedTuple):
    parts: list[Part]
    skipped: list[File]
    """Files in a folder that are plainly not data, such as a README."""


def is_url(source: str | Path) -> bool:
    """A URL may hold a password, so it is never shown or stored."""
    return isinstance(source, str) and bool(_URL.match(source))


def plan(sources: Sequence[str | Path], context: Context) -> Sources:
    """Fetch what is on a server or in a database, and divide the sources into parts that can be read independently."""
    files = {file.name: file for file in _files(sources, context)}
    listed, parts = notes.read_indexes(list(files.values()), context.policy)
    context, files = replace(context, listed=listed), files | {file.name: file for file in listed}
    left = _without(list(files.values()), parts)
    for claim in READERS:
        claimed = list(claim(left, context))
        left = _without(left, claimed)
        parts += claimed
    named = {os.path.abspath(source) for source in sources}  # noqa: PTH100 (as `discover` names files)
    for file in left:
        if file.suffix in _DATA_SUFFIXES or file.name in named or file.head().lstrip().startswith(b'{"'):
            _refuse(file)
    if not parts:
        shown = ", ".join("the server" if is_url(source) else str(source) for source in sources)
        raise InputError(f"No data found in {shown}. chartseal reads {_FORMATS}.")
    return Sources(parts, left)


def _files(sources: Sequence[str | Path], context: Context) -> Iterator[File]:
    urls = {source: _URL.match(source) for source in dict.fromkeys(sources) if isinstance(source, str)}
    hosts = {url[2] for url in urls.values() if url and url[1].lower().startswith("http")}
    for number, source in enumerate(dict.fromkeys(sources)):
        if isinstance(source, str) and (url := urls[source]):
            path = _copied(
                context.folder / f"source-{number + 1}", _fetcher(source, url[1].lower(), context, len(hosts))
            )
        else:
            path = Path(source)
        for file in discover(path):
            if databases.is_duckdb(file):
                edition = hashlib.sha256(repr(file).encode()).hexdigest()[:16]
                yield from discover(_copied(context.folder / f"duckdb-{edition}", partial(databases.copy_duckdb, file)))
            else:
                yield file


def _fetcher(url: str, scheme: str, context: Context, hosts: int) -> Callable[[Path], None]:
    if scheme in ("postgresql", "postgres"):
        return partial(databases.copy_postgresql, url)
    if scheme in ("http", "https"):
        from chartseal.sources.server import download

        return partial(download, url, context=context, hosts=hosts)
    raise InputError("A source's URL must begin with https:// (a FHIR server) or postgresql:// (an OMOP CDM).")


def _copied(folder: Path, copy: Callable[[Path], None]) -> Path:
    """A build that resumes reads the copy that it began with."""
    if not (finished := folder / ".finished").exists():
        folder.mkdir(exist_ok=True)
        copy(folder)
        finished.touch()
    return folder


def _without(files: list[File], parts: list[Part]) -> list[File]:
    taken = {file for part in parts for file in part.files}
    return [file for file in files if file not in taken]


def _refuse(file: File) -> None:
    if not (head := file.head()):
        raise InputError(f"{file.name}: the file is empty. Export it again.")
    if file.suffix == ".xml" and b"http://hl7.org/fhir" in head:
        raise InputError(f"{file.name}: this is FHIR in XML, which is not read. Export it as JSON or NDJSON.")
    if b"urn:hl7-org:v2xml" in head:
        raise InputError(f"{file.name}: this is HL7v2 in XML, which is not read. Export it with | delimiters.")
    if b'"resourceType"' not in head:
        cdm.explain(file)
        notes.explain(file)
    raise InputError(f"{file.name}: not a format that chartseal reads ({_FORMATS}). Convert it or move it.")
