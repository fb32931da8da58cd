"""Bulk Data Access 2.0: start an export, wait for it, download its files, and tell the server that we are done.

Only the status URL is kept between runs. The manifest is asked for again, as the links in it may be signed and expire.
"""

import contextlib
import hashlib
from collections import Counter
from pathlib import Path
from urllib.parse import urljoin

import httpx
from msgspec import Struct

from chartseal import atomic
from chartseal.errors import ChartsealError, UnfinishedError
from chartseal.network import retry_after
from chartseal.sources.files import discover, lines_of
from chartseal.sources.server import outcomes
from chartseal.sources.server import session as sessions
from chartseal.sources.server.search import Link
from chartseal.sources.server.session import FHIR_JSON, MAX_WAIT_SECONDS, Session, StatusError
from chartseal.sources.server.transfer import transfer

MAX_EXPORT_SECONDS = 24 * 3600

_LONGEST_POLL_SECONDS = 60
_GONE = (404, 410)
_WAITING = "waiting for the export"


class Output(Struct, frozen=True):
    url: str
    type: str = ""
    count: int | None = None


class Manifest(Struct, frozen=True, rename="camel"):
    resource_type: str = ""
    issue: tuple[outcomes.Issue, ...] = ()
    transaction_time: str = ""
    requires_access_token: bool = False
    output: tuple[Output, ...] | None = None
    deleted: tuple[Output, ...] | None = None
    error: tuple[Output, ...] | None = None
    outcome: tuple[Output, ...] | None = None
    link: tuple[Link, ...] | None = None


def export(session: Session, url: str, folder: Path) -> None:
    kept = folder / ".status"
    if kept.exists():
        try:
            return _collect(session, kept, folder)
        except StatusError as error:
            if error.status not in _GONE:
                raise
        # The server has forgotten the export, and files of two exports must not mix.
        for stale in folder.iterdir():
            stale.unlink()
    atomic.write(kept, _kick_off(session, url).encode())
    return _collect(session, kept, folder)


def _kick_off(session: Session, url: str) -> str:
    step = "starting the export"

    def receive(response: httpx.Response) -> str:
        if response.status_code != httpx.codes.ACCEPTED or "content-location" not in response.headers:
            outcomes.refuse_errors(session, step, [session.document(step, response, outcomes.Resource)])
            raise session.fault(step, "the server did not start one. If it has no $export, give a search URL.")
        status = urljoin(str(response.url), response.headers["content-location"])
        session.check_links(step, url, response, [status])
        return status

    return session.fetch(step, url, receive, lambda: {"Accept": FHIR_JSON, "Prefer": "respond-async"})


def _collect(session: Session, kept: Path, folder: Path) -> None:
    page = status = kept.read_text()
    seen: set[str] = set()
    names: Counter[str] = Counter()

    def download(manifest: Manifest, output: Output, hidden: bool) -> Path:
        # A signature in the query changes from one manifest to the next.
        name = f"{manifest.transaction_time} {output.type} {output.url.partition('?')[0]}"
        names[name] += 1
        digest = hashlib.sha256(f"{name} {names[name]}".encode()).hexdigest()[:16]
        path, url = folder / f"{'.' * hidden}{digest}.ndjson", urljoin(page, output.url)
        token = manifest.requires_access_token
        return transfer(session, url, path, token=token, accept="application/fhir+ndjson", lines=output.count)

    wanted = {kept}
    while page:
        seen.add(page)
        manifest = _manifest(session, page, kept)
        for output in (*(manifest.error or ()), *(manifest.outcome or ())):
            _refuse_errors(session, download(manifest, output, hidden=True))
        outputs = dict.fromkeys((*(manifest.output or ()), *(manifest.deleted or ())))
        wanted.update(download(manifest, output, hidden=False) for output in outputs)
        page = next((urljoin(page, link.url) for link in manifest.link or () if link.relation == "next"), "")
        if page in seen:
            raise session.fault(_WAITING, "the manifest's `next` link repeats, so files may be missing.")
    for stale in set(folder.iterdir()) - wanted:
        stale.unlink()
    with contextlib.suppress(ChartsealError):
        session.fetch("closing the export", status, lambda _: None, method="DELETE", attempts=1)


def _manifest(session: Session, url: str, kept: Path) -> Manifest:
    def receive(response: httpx.Response) -> Manifest | float | None:
        if response.status_code == httpx.codes.ACCEPTED:
            return retry_after(response.headers)
        found = session.document(_WAITING, response, Manifest)
        files = (found.output, found.deleted, found.error, found.outcome) if found.requires_access_token else ()
        links = (urljoin(url, each.url) for listed in (*files, found.link) for each in listed or ())
        session.check_links(_WAITING, url, response, links)
        return found

    waited, backoff = 0.0, 1.0
    while waited < MAX_EXPORT_SECONDS:
        try:
            answer = session.fetch(_WAITING, url, receive, lambda: {"Accept": "application/json"})
        except UnfinishedError as error:
            if "HTTP 500" in str(error):
                kept.unlink()  # That is how a server says that the export failed, so the next run starts another.
            raise
        if isinstance(answer, Manifest):
            outcomes.refuse_errors(session, _WAITING, [outcomes.Resource(answer.resource_type, issue=answer.issue)])
            if answer.output is None:
                raise session.fault(_WAITING, "the answer is not a Bulk Data manifest. See the server's log.")
            return answer
        wait = backoff if answer is None else min(max(answer, 1), MAX_WAIT_SECONDS)
        sessions.pause(wait)
        waited, backoff = waited + wait, min(2 * backoff, _LONGEST_POLL_SECONDS)
    raise UnfinishedError(f"{session.host}: the export is not ready after a day. Run again to go on waiting.")


def _refuse_errors(session: Session, path: Path) -> None:
    with next(discover(path)).open() as stream:
        found = [session.decoded("the export", line, outcomes.Resource) for line in lines_of(stream) if line.strip()]
    outcomes.refuse_errors(session, "the export", found)
