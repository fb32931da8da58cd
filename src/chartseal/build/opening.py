"""Opening a unit's keyed extract digest, to show an auditor which source record it was made from."""

from pathlib import Path

import msgspec

from chartseal import atomic, parallel
from chartseal.build import digests, intake, normalise
from chartseal.build.work import Progress, silent, working
from chartseal.errors import InputError, RefusedError
from chartseal.sources.tally import Tally
from chartseal.workspace import Workspace


class Opening(msgspec.Struct, frozen=True):
    """`digest` equals the `output_digest` of the unit's extract event, unless the source has changed since."""

    file: Path
    digest: str


def open_digest(
    unit_id: str,
    sources: intake.Sources,
    workspace: Workspace | str | Path,
    *,
    workers: int | None = 1,
    progress: Progress = silent,
) -> Opening:
    """Writes the unit's key and its identified record to a file in the vault."""
    workspace, sources = Workspace.of(workspace), intake.listed(sources)
    with workspace.registry() as db:
        unit = db.execute("SELECT licence, source_ref FROM units WHERE unit_id = ?", (unit_id,)).fetchone()
    if not unit:
        raise InputError("This workspace has made no unit with that id. Give the name of a file in `units/`.")
    with working(workspace, sources, parallel.worker_count(workers), progress) as work:
        shards = intake.read(work, workspace, sources, strict=False).shards
        charts = (chart for shard in range(shards.count) for _, chart in shards.charts(shard, Tally()))
        found = (normalise.extracted(c, record) for c in charts for record in c.records if record.source_ref == unit[1])
        content = next(found, None)
    if content is None:
        raise RefusedError("The unit's record is not in these sources. Give the sources that it was built from.")
    key, path = digests.unit_key(workspace.keys, *unit), workspace.vault / "openings" / f"{unit_id}.json"
    path.parent.mkdir(exist_ok=True)
    atomic.write(path, msgspec.json.encode({"key": key.hex(), "message": "extract\0" + content.decode()}))
    return Opening(path, digests.keyed(key, "extract", content).hex())
