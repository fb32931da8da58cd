"""One file, downloaded as the server encodes it, so that a broken transfer can go on from its last byte."""

import re
from pathlib import Path

import httpx

from chartseal.compressed import DAMAGE, GZIP, gunzip
from chartseal.sources.files import lines_of
from chartseal.sources.server.session import Session, StatusError, TransientError


def transfer(session: Session, url: str, path: Path, *, token: bool, accept: str, lines: int | None = None) -> Path:
    """Returns `path`, with `.gz` added if it came compressed. `lines` is how many the file must have at least."""
    for finished in (path, compressed := path.with_name(f"{path.name}.gz")):
        if finished.exists():
            return finished
    partial, validator = (path.with_name(f".{path.name}.{ending}") for ending in ("partial", "validator"))

    def headers() -> dict[str, str]:
        wanted = {"Accept": accept, "Accept-Encoding": "gzip" if path.suffix == ".ndjson" else "identity"}
        if not (partial.exists() and validator.exists()):
            return wanted
        known = validator.read_text().partition("\n")[0]
        return {**wanted, "Range": f"bytes={partial.stat().st_size}-", "If-Range": known}

    def receive(response: httpx.Response) -> Path:
        _save(response, partial, validator)
        with partial.open("rb") as file:
            zipped = file.read(2) == GZIP
        validator.unlink(missing_ok=True)
        if (zipped or lines) and _count_lines(partial, zipped) < (lines or 0):
            raise TransientError("the file has fewer records than the manifest says")
        return partial.replace(compressed if zipped and path.suffix != ".gz" else path)

    try:
        return session.fetch("downloading", url, receive, headers, token=token)
    except StatusError as error:
        if error.status != httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise
    validator.unlink(missing_ok=True)
    return session.fetch("downloading", url, receive, headers, token=token)


def _save(response: httpx.Response, partial: Path, validator: Path) -> None:
    # RFC 9110 section 15.3.7.3: ranges may be joined only if they share a strong validator.
    tag = response.headers.get("etag", "")
    known = "" if tag.startswith("W/") else tag or response.headers.get("last-modified", "")
    state = f"{known}\n{response.headers.get('content-encoding', '')}"
    resumed = response.status_code == httpx.codes.PARTIAL_CONTENT
    if resumed:
        span = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("content-range", ""))
        same = validator.exists() and validator.read_text() == state
        if not (span and same and int(span[1]) == partial.stat().st_size):
            validator.unlink(missing_ok=True)
            raise TransientError("the server sent another range than was asked for")
    validator.unlink(missing_ok=True)
    with partial.open("ab" if resumed else "wb") as out:
        if known:
            validator.write_text(state)
        out.writelines(response.iter_raw())
    if resumed and span and partial.stat().st_size < int(span[3]):
        raise TransientError("the server sent only part of the file", 0)


def _count_lines(path: Path, zipped: bool) -> int:
    try:
        with path.open("rb") as file:
            return sum(not line.isspace() for line in lines_of(gunzip(file, "A download") if zipped else file))
    except DAMAGE:
        raise TransientError("the file is cut short or damaged") from None
