"""`trace`: prove one unit's history from the signed manifest, the index and one block of the ledger."""

from pathlib import Path
from typing import Any

import msgspec

from chartseal.errors import InputError, RefusedError
from chartseal.release import Event, Release, Trust, layout
from chartseal.release.ledger import chain_unit, last_line
from chartseal.release.merkle import inclusion_proof, leaf_hash, proves
from chartseal.release.unit import UNIT_ID, belongs_to
from chartseal.verify import documents
from chartseal.verify.chains import ChainRules
from chartseal.verify.checking import as_trust
from chartseal.verify.findings import Finding, Findings, printable
from chartseal.verify.units import parse_unit


class Proof(msgspec.Struct, frozen=True):
    """An RFC 6962 audit path from the chain's last line to the manifest's `ledger_root`."""

    index: int
    size: int
    leaf_hash: str
    path: tuple[str, ...]
    root: str


class Trace(msgspec.Struct, frozen=True):
    ok: bool
    unit_id: str
    withdrawn: bool
    draft: bool
    events: tuple[Event, ...]
    params: dict[str, dict[str, Any]]
    proof: Proof
    findings: tuple[Finding, ...]

    def text(self) -> str:
        lines = [f"Unit {self.unit_id}" + ", withdrawn" * self.withdrawn + ", in a draft" * self.draft]
        for event in self.events:
            actor = f"{event.actor.kind} {event.actor.key_id}"
            lines.append(f"  {event.seq} {event.stage:<10}{event.ts}  {actor}  output {event.output_digest[:16]}")
        builds = {msgspec.json.encode(params["build"]).decode() for params in self.params.values() if "build" in params}
        lines += [f"Build: {build}" for build in sorted(builds)]
        lines += [f"{finding.code}: {finding.where}: {finding.message}" for finding in self.findings]
        proved = (
            f"Proved: chain {self.proof.index + 1:,} of {self.proof.size:,} under the signed root {self.proof.root}"
        )
        return "\n".join(map(printable, [*lines, proved if self.ok else "FAILED: this history is not proved."]))


def trace(release: Path | str, unit_id: str, trust: Trust | Path | str) -> Trace:
    """Raises RefusedError if the manifest is not trusted or the unit is not in the ledger."""
    unit_id = unit_id.strip().lower()
    if not UNIT_ID.fullmatch(unit_id):
        raise InputError("That is not a unit id. Give a UUID, as in the name of a file under units/ or tasks/.")
    reader, trust, findings = Release(release), as_trust(trust), Findings()
    manifest = documents.read_manifest(reader, trust, findings)
    if manifest is None:
        raise RefusedError(f"{findings.shown[0].where}: {findings.shown[0].message}.")
    block = reader.block_of(unit_id)
    chains = reader.chains(block)
    position = next((place for place, chain in enumerate(chains) if chain_unit(chain) == unit_id), None)
    if position is None:
        raise RefusedError(f"Unit {unit_id} is not in this release's ledger.")

    leaves = [leaf_hash(last_line(chain)) for chain in chains]
    roots = [bytes.fromhex(entry.root) for entry in reader.index.blocks]
    path = inclusion_proof(leaves, position) + inclusion_proof(roots, block)
    index, size = block * layout.BLOCK_CHAINS + position, reader.index.chains
    if not proves(path, leaves[position], index, size, bytes.fromhex(manifest.ledger_root)):
        findings.add("ledger_root", unit_id)

    params = documents.read_params(reader, findings)
    task = reader.holds(f"tasks/{unit_id}.json")
    rules = ChainRules(trust, manifest, params)
    events = rules.check(chains[position].split(b"\n")[:-1], task, findings)
    rules.check_signatures(findings)
    withdrawn = bool(events) and events[-1].stage == "withdraw"
    if events and not withdrawn:
        _check_contents(reader, unit_id, task, events[-1].output_digest, findings)
    named = {event.params_digest: params[event.params_digest] for event in events if event.params_digest in params}
    proof = Proof(index, size, leaves[position].hex(), tuple(node.hex() for node in path), manifest.ledger_root)
    return Trace(
        not findings.shown, unit_id, withdrawn, manifest.draft, tuple(events), named, proof, tuple(findings.shown)
    )


def _check_contents(reader: Release, unit_id: str, task: bool, released: str, findings: Findings) -> None:
    name = f"{'tasks' if task else 'units'}/{unit_id}.json"
    try:
        if reader.digest(name) != released:
            findings.add("unit_digest", name)
        elif not task:
            for own, digest in parse_unit(reader.read(name, layout.MAX_UNIT_BYTES), name).files.items():
                name = f"units/{own}"
                if not belongs_to(own, unit_id) or reader.digest(name) != digest:
                    findings.add("unit_file_digest", name)
    except FileNotFoundError:
        findings.add("file_missing", name, "it may have been purged")
    except (InputError, OSError) as error:
        findings.add("file_unreadable", name, documents.reason(error))
