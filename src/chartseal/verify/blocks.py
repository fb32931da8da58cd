"""The work that is spread over cores: one block of chains, with its units and their rows."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
from msgspec.structs import astuple

from chartseal.errors import InputError
from chartseal.release import STAGES, Event, Manifest, Release, Trust, audit_key, layout
from chartseal.release.merkle import leaf_hash, tree_root
from chartseal.release.unit import SHARED_TABLES
from chartseal.verify.alike import Alike
from chartseal.verify.census import Sighting
from chartseal.verify.chains import ChainRules
from chartseal.verify.documents import reason
from chartseal.verify.findings import Findings
from chartseal.verify.inventory import Cut, owner
from chartseal.verify.rows import Tally, fingerprints, split_fingerprints
from chartseal.verify.units import MAX_SHARED_BYTES, unit_parser

# Units are read, parsed and hashed in runs: long enough to keep each step's code in cache, short enough for its data.
_RUN_BYTES = 256 << 10
_RUN_CHAINS = 128
_TEXT_SUFFIXES = (".txt", ".flac")
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Setting(NamedTuple):
    """What every block is checked against. When `purging`, revoked units count as absent, and rows' keys are kept."""

    folder: Path
    trust: Trust
    manifest: Manifest
    params: dict[str, dict[str, Any]]
    schemas: dict[str, pa.Schema]
    key: bytes
    just_signed: bool
    purging: bool


class BlockTask(NamedTuple):
    """`files` gives the block's files under `units/` and `tasks/`, with their listed digests.

    `revoked` holds its units that are on any revocation list, and `withdrawn` those on the list that it ships.
    """

    setting: Setting
    cut: Cut
    files: dict[str, str]
    pack: tuple[str, str] | None
    revoked: set[str]
    withdrawn: set[str]


@dataclass
class BlockResult:
    block: layout.Block | None = None
    findings: Findings = field(default_factory=Findings)
    counts: Counter[str] = field(default_factory=Counter)
    splits: Counter[str] = field(default_factory=Counter)
    languages: set[str] = field(default_factory=set)
    people: set[Sighting] = field(default_factory=set)
    tallies: dict[str, Tally] = field(default_factory=dict)
    shared_rows: set[tuple[str, bytes]] = field(default_factory=set)
    keys: "dict[str, array[int]]" = field(default_factory=dict)
    tasks: dict[str, list[Event]] = field(default_factory=dict)
    purged_tasks: list[str] = field(default_factory=list)
    revoked_members: list[str] = field(default_factory=list)


def check_block(task: BlockTask) -> BlockResult:
    return _BlockCheck(task).run()


class _Released(NamedTuple):
    """A unit whose chain ends in `digest`. `files` gives the listed digest of each of its files."""

    unit_id: str
    digest: str
    files: dict[str, str]


class _Held(NamedTuple):
    """A unit that is present, with the digest that each of its other files has."""

    unit_id: str
    name: str
    content: bytes
    files: dict[str, str | None]


class _BlockCheck:
    def __init__(self, task: BlockTask) -> None:
        setting = task.setting
        self._task, self._setting = task, setting
        self._release = Release(setting.folder)
        self._rules = ChainRules(setting.trust, setting.manifest, setting.params, setting.just_signed)
        self._qis = set(setting.manifest.risk.qis)
        self._result = BlockResult()
        self._findings = self._result.findings
        self._parser = unit_parser(tuple(setting.schemas.items()))
        self._rows: defaultdict[str, list[Any]] = defaultdict(list)
        self._fingerprints: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._shared: defaultdict[str, set[bytes]] = defaultdict(set)
        self._leaves: list[bytes] = []
        self._texts: set[tuple[tuple[str, ...], bool]] = set()

    def run(self) -> BlockResult:
        task, result, files = self._task, self._result, self._files()
        released = list(self._check_chains(files))
        self._rules.check_signatures(self._findings)
        for names in files.values():
            self._findings.add("chain_missing", min(names))
        run, size = [], 0
        for unit in filter(None, released):
            if held := self._fetch(unit):
                run.append(held)
                if (size := size + len(held.content)) > _RUN_BYTES:
                    self._check_run(run)
                    run, size = [], 0
        self._check_run(run)
        # A purge rewrites the shard. Each of its files has still been checked against the ledger.
        if task.pack and not result.counts["purged"]:
            check_digest(self._release, *task.pack, self._findings, task.pack[0])
        for table, found in self._fingerprints.items():
            result.tallies[table] = Tally.of(found)
            if table in SHARED_TABLES:
                result.shared_rows.update(zip(repeat(table), split_fingerprints(found)))
        result.languages = {audit_key(tag, spoken)[:40] for tags, spoken in self._texts for tag in tags}
        root = tree_root(self._leaves).hex()
        result.block = layout.Block(task.cut.unit_ids[0], task.cut.offset, sum(task.cut.sizes), root)
        result.counts["chains"] = len(self._leaves)
        return result

    def _files(self) -> dict[str, dict[str, str]]:
        """By unit. A file in a tar shard has no listed digest of its own."""
        files: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for name, digest in self._task.files.items():
            files[owner(name)][name] = digest
        if self._task.pack:
            try:
                for name in self._release.members(self._task.pack[0]):
                    files[owner(name) if name.startswith("units/") else name][name] = ""
            except (InputError, OSError) as error:
                self._findings.add("pack_malformed", self._task.pack[0], reason(error))
        return files

    def _check_chains(self, files: dict[str, dict[str, str]]) -> Iterator[_Released | None]:
        """Takes each chain's files out of `files`."""
        offset, unit_ids, sizes = self._task.cut
        tasks, start = {owner(name) for name in self._task.files if name.startswith("tasks/")}, 0
        with self._release.open(layout.EVENTS) as ledger:
            ledger.seek(offset)
            while start < len(sizes):
                end = start + (_RUN_CHAINS if self._rules.has_form else 1)
                chains = dict(enumerate(map(ledger.read, sizes[start:end]), start))
                alike = self._rules.check_alike(
                    {at: chain for at, chain in chains.items() if unit_ids[at] not in tasks}
                )
                for at, chain in chains.items():
                    yield self._check_chain(unit_ids[at], chain, alike.get(at), files.pop(unit_ids[at], {}))
                start = end

    def _check_chain(self, unit_id: str, chain: bytes, alike: Alike | None, files: dict[str, str]) -> _Released | None:
        """Returns the unit that it releases, if it is not a task's or a withdrawn one."""
        result, is_task = self._result, f"tasks/{unit_id}.json" in files
        if alike:
            self._leaves.append(leaf_hash(alike.last_line))
            result.counts["events"] += len(STAGES)
            digest = alike.output_digest
        else:
            lines = chain.split(b"\n")[:-1]
            self._leaves.append(leaf_hash(lines[-1]))
            result.counts["events"] += len(lines)
            if not (events := self._rules.check(lines, is_task, self._findings)):
                return None
            if events[-1].stage == "withdraw":
                self._check_withdrawn(unit_id, files)
                return None
            digest = events[-1].output_digest
        if unit_id in self._task.withdrawn:
            # Otherwise a signer could ship classes under k, and call the release purged.
            self._findings.add("withdrawn_open", unit_id)
        if unit_id in self._task.revoked:
            result.counts["revoked"] += 1
            result.revoked_members += [name for name, listed in files.items() if not listed]
        if is_task:
            self._check_task(unit_id, events, files)
            return None
        return _Released(unit_id, digest, files)

    def _check_withdrawn(self, unit_id: str, files: dict[str, str]) -> None:
        self._result.counts["withdrawn"] += 1
        if unit_id not in self._task.withdrawn:
            self._findings.add("withdrawn_unlisted", unit_id)
        if files:
            self._findings.add("withdrawn_shipped", unit_id)

    def _check_task(self, task_id: str, events: list[Event], files: dict[str, str]) -> None:
        """The task's contents are for `verify.tasks` to judge."""
        if self._read(f"tasks/{task_id}.json", _Released(task_id, events[-1].output_digest, files)) is not None:
            self._result.tasks[task_id] = events
        elif task_id in self._task.revoked:
            self._result.purged_tasks.append(task_id)
        for other in files:
            self._findings.add("unit_file_unnamed", other)

    def _fetch(self, unit: _Released) -> _Held | None:
        name = f"units/{unit.unit_id}.json"
        if name in unit.files and (content := self._read(name, unit)) is not None:
            others = {
                other: check_digest(self._release, other, listed, self._findings, self._stored(other))
                for other, listed in unit.files.items()
            }
            return _Held(unit.unit_id, name, content, others)
        if unit.unit_id in self._task.revoked:
            self._result.counts["purged"] += 1
        else:
            self._findings.add("unit_missing", unit.unit_id, "if it was purged, pass --revocations")
        return None

    def _check_run(self, run: list[_Held]) -> None:
        self._result.counts["units"] += len(run)
        for held in run:
            self._check_unit(*held)
        for table, arrays in self._rows.items():
            if table not in self._setting.schemas:
                self._findings.add("table_missing", f"omop/{table}.parquet")
                continue
            try:
                self._check_rows(table, arrays)
            except InputError as error:
                self._findings.add("table_rows", f"omop/{table}.parquet", error)
        self._rows.clear()

    def _check_unit(self, unit_id: str, name: str, content: bytes, files: dict[str, str | None]) -> None:
        result, findings = self._result, self._findings
        try:
            unit, tables = self._parser.parse(content, name)
        except InputError as error:
            findings.add("unit_malformed", name, reason(error))
            return
        if unit.unit_id != unit_id:
            findings.add("unit_id", name)
        has_text = "note" in tables
        for own, digest in unit.files.items():
            found = files.pop(f"units/{own}", None)
            has_text = has_text or own.endswith(_TEXT_SUFFIXES)
            if found != digest and (found or unit_id not in self._task.revoked):
                findings.add("unit_file_digest" if found else "unit_file_missing", f"units/{own}")
        for other in files:
            findings.add("unit_file_unnamed", other)
        if has_text:
            result.counts["notes"] += 1
            self._texts.add((unit.text_languages or (unit.language,), unit.kind == "transcript"))
        person = unit.person
        if person.profile.keys() != self._qis:
            findings.add("profile_qis", name)
        row = sha256(tables["person"]).digest()[:16] if "person" in tables else b""
        result.people.add((str(person.id), _sorted_json(person.profile), person.sensitive, unit.split, row))
        result.splits[unit.split] += 1
        for table, rows in tables.items():
            self._rows[table].append(rows)

    def _check_rows(self, table: str, arrays: list[Any]) -> None:
        if table in SHARED_TABLES:
            arrays = list(set(map(bytes, arrays)) - self._shared[table])
            self._shared[table].update(each for each in arrays if len(each) <= MAX_SHARED_BYTES)
        rows = self._parser.rows(table, arrays)
        self._fingerprints[table] += fingerprints(map(astuple, rows), self._setting.key)
        if self._setting.purging:
            try:
                self._result.keys.setdefault(table, array("q")).extend(self._parser.keys(table, rows))
            except (TypeError, OverflowError):
                raise InputError("a row lacks its table's integer key") from None

    def _stored(self, name: str) -> str:
        return self._task.pack[0] if self._task.pack and name.startswith("units/") else name

    def _read(self, name: str, unit: _Released) -> bytes | None:
        """Takes the file that the chain ends in out of `unit.files`. An absent one has been reported, or was purged."""
        listed = unit.files.pop(name)
        if self._setting.purging and unit.unit_id in self._task.revoked:
            return None
        try:
            data = self._release.read(name, layout.MAX_UNIT_BYTES, stored=self._stored(name))
        except FileNotFoundError:
            return None
        except (InputError, OSError) as error:
            self._findings.add("file_unreadable", name, reason(error))
            return None
        digest = sha256(data).hexdigest()
        if listed and listed != digest:
            self._findings.add("file_digest", name)
        if digest != unit.digest:
            self._findings.add("unit_digest", name)
        return data


def check_digest(release: Release, name: str, listed: str, findings: Findings, stored: str) -> str | None:
    """Hash a file, and compare it with its listed digest if it has one."""
    try:
        digest = release.digest(name, stored=stored)
    except FileNotFoundError:
        return None
    except (InputError, OSError) as error:
        findings.add("file_unreadable", name, reason(error))
        return None
    if listed and listed != digest:
        findings.add("file_digest", name)
    return digest
