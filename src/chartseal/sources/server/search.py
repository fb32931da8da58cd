"""A paged search (R4 section 3.1.0.14). Links are opaque: each is followed exactly as the server wrote it."""

import hashlib
from pathlib import Path
from urllib.parse import urljoin

import httpx
import msgspec
from msgspec import Struct

from chartseal import atomic
from chartseal.errors import UnfinishedError
from chartseal.sources.server import outcomes
from chartseal.sources.server.session import Session, StatusError, origin

_STEP = "searching"
_EXPIRED = (400, 404, 410)


class Link(Struct, frozen=True):
    relation: str = ""
    url: str = ""


class Search(Struct, frozen=True):
    mode: str = ""


class Entry(Struct, frozen=True):
    resource: outcomes.Resource | None = None
    search: Search | None = None

    @property
    def is_included(self) -> bool:
        return self.search is not None and self.search.mode == "include"


class Page(Struct, frozen=True, rename="camel"):
    resource_type: str = ""
    issue: tuple[outcomes.Issue, ...] = ()
    total: int | None = None
    link: tuple[Link, ...] = ()
    entry: tuple[Entry, ...] = ()


class Progress(Struct, frozen=True):
    next: str
    pages: int = 0
    matches: int = 0
    total: int | None = None
    """The last that a page stated. It counts matches, and so no resource that `_include` added."""


def search(session: Session, url: str, folder: Path, name: str) -> None:
    """Each page is saved as a bundle, so that its references keep their meaning."""
    kept = folder / f".{name}.progress"
    if kept.exists():
        try:
            return _pages(session, msgspec.json.decode(kept.read_bytes(), type=Progress), kept, folder, name)
        except StatusError as error:
            if error.status not in _EXPIRED:
                raise
    for stale in folder.glob(f"{name}-*"):
        stale.unlink()
    return _pages(session, Progress(url), kept, folder, name)


def _pages(session: Session, progress: Progress, kept: Path, folder: Path, name: str) -> None:
    seen: set[bytes] = set()
    while progress.next:
        try:
            url, content = session.fetch(_STEP, progress.next, lambda page: (page.url, session.body(_STEP, page)))
        except StatusError as error:
            if error.status == httpx.codes.GONE and seen:
                raise UnfinishedError(f"{session.host}: the server let the search expire. Run again.") from None
            raise
        page = session.decoded(_STEP, content, Page)
        resources = [entry.resource for entry in page.entry if entry.resource]
        outcomes.refuse_errors(session, _STEP, [outcomes.Resource(page.resource_type, issue=page.issue), *resources])
        if page.resource_type in ("", "OperationOutcome"):
            raise session.fault(_STEP, "the answer holds no FHIR resource. Check the URL.")
        found = [each for each in resources if each.resource_type != "OperationOutcome"]
        included = sum(entry.is_included for entry in page.entry if entry.resource)
        total = progress.total if page.total is None else page.total
        link = next((_resolved(str(url), each.url) for each in page.link if each.relation == "next" and each.url), "")
        # Some servers keep the position themselves and give every page one link, so only the same page is a circle.
        digest = hashlib.sha256(msgspec.json.encode([found] if found else [link])).digest()
        if digest in seen and link:
            if found and (total is None or progress.matches < total):
                raise session.fault(_STEP, "the `next` link repeats a page, so records may be missing. Use $export.")
            break
        if link and origin(link) != origin(session.base):
            raise session.fault(_STEP, "the `next` link leads to another server. Mend the server's base URL setting.")
        if not link and total is not None and progress.matches + len(resources) - included < total:
            kept.unlink(missing_ok=True)
            raise session.fault(
                _STEP, "the pages end before the server's own total, so records are missing. Use $export."
            )
        seen.add(digest)
        atomic.write(folder / f"{name}-{progress.pages:07}.json", content)
        progress = Progress(link, progress.pages + 1, progress.matches + len(found) - included, total)
        atomic.write(kept, msgspec.json.encode(progress))
    atomic.write(kept, msgspec.json.encode(Progress("")))


def _resolved(page: str, link: str) -> str:
    return link if link.startswith(("http://", "https://")) else urljoin(page, link)
