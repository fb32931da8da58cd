"""The corpus over HTTP, for a scheduler. A request names no file, database or bucket: those are in corpus.toml."""

from datetime import datetime
from typing import Any, TypeVar

import msgspec
from flask import Blueprint, abort, g, request
from werkzeug import Response

from chartseal.errors import InputError, UnfinishedError
from chartseal.release import parse
from chartseal.web.access import public, site, token_required

blueprint = Blueprint("api", __name__, url_prefix="/api")

Body = TypeVar("Body")


class _Refresh(msgspec.Struct, forbid_unknown_fields=True):
    domain: str = "navigation"
    since: str | None = None
    until: str | None = None
    last_days: int | None = None


class _Export(msgspec.Struct, forbid_unknown_fields=True):
    version: str = "latest"
    format: Any = "parquet"


@blueprint.post("/corpus/refresh")
@token_required
def refresh() -> Response:
    from chartseal import corpus
    from chartseal.corpus import settings

    body, workspace = _body(_Refresh), site().workspace
    api = settings.load(workspace).api
    if not api.sources or not api.owner:
        raise InputError("Set `sources` and `owner` under [api] in corpus.toml, which `chartseal corpus init` writes.")
    result = corpus.refresh(
        [source if "://" in source else workspace.path / source for source in api.sources],
        workspace,
        owner=api.owner,
        columns=api.columns,
        tenant=api.tenant or None,
        date_order=api.date_order,
        domain=body.domain,
        since=_moment(body.since),
        until=_moment(body.until),
        last_days=body.last_days,
        wait=False,
        actor=f"token {g.token}",
    )
    return _answer(result)


@blueprint.post("/corpus/export")
@token_required
def export() -> Response:
    from chartseal import corpus

    body = _body(_Export)
    result = corpus.export(body.version, site().workspace, format=body.format, wait=False, actor=f"token {g.token}")
    return _answer(result)


@blueprint.get("/health")
@public
def health() -> Response:
    """Anyone may ask, so a store that cannot be opened does not say why."""
    from chartseal import corpus

    try:
        state = corpus.health(site().workspace)
    except (InputError, UnfinishedError):
        abort(503, "The corpus store cannot be opened. `chartseal corpus list` says why.")
    return _answer(state, 200 if state.ok else 503)


def _body(kind: type[Body]) -> Body:
    return parse(request.get_data() or b"{}", kind, "The request")


def _moment(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise InputError("Write `since` and `until` like 2026-01-31 or 2026-01-31T14:30:00Z.") from None


def _answer(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")
