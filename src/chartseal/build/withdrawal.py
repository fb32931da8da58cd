"""Withdrawal: revoke whatever was derived from a patient or a record, under every licence, and leave it out for good.

Each step can be repeated, so a withdrawal that was cut short is finished by the next one, or by the next build.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from sqlite3 import Connection
from typing import Literal

from msgspec import Struct

from chartseal import atomic
from chartseal.build import erasure
from chartseal.build.params import build_identity
from chartseal.errors import InputError, RefusedError, UnfinishedError
from chartseal.evaluation.withdrawal import withdraw_tasks
from chartseal.release import layout
from chartseal.workspace import Workspace, derivations, people, releases, revocations


class Request(Struct, frozen=True):
    """What became of one id, by its place among the ids of its kind, from 1. The id itself is never repeated."""

    kind: Literal["patient", "record"]
    position: int
    outcome: Literal["withdrawn", "unmatched", "ambiguous"]


class Published(Struct, frozen=True):
    """A licence's current revocation list. `added` counts the units and tasks that are new on it."""

    licence: str
    file: Path
    number: int
    units: int
    added: int
    purge_by: str


class Withdrawal(Struct, frozen=True):
    """`unread` names files in `vault/audits/` that are no samples, so that nothing in them could be erased."""

    ok: bool
    requests: list[Request]
    lists: list[Published]
    unread: list[Path]


def withdraw(
    workspace: Workspace | str | Path,
    *,
    patients: Sequence[str] = (),
    records: Sequence[str] = (),
    all_matches: bool = False,
    ledger: str | None = None,
    on_wait: Callable[[], None] = lambda: None,
) -> Withdrawal:
    """A patient is named by any id or identifier in the sources, and a record as `Type/id`.

    An id is remembered, and whatever turns up under it later is left out. One that several patients share withdraws
    nobody, unless `all_matches` is set.
    """
    if isinstance(patients, str) or isinstance(records, str):
        raise InputError("Give a list of ids, even if there is only one.")
    patients, records = [name.strip() for name in patients], [key.strip() for key in records]
    _check(patients, records)
    workspace = Workspace.of(workspace)
    with workspace.exclusive(on_wait):
        time = datetime.now(UTC).replace(microsecond=0)
        workspace.check_trusted("system", time)
        with workspace.registry() as db:
            before = {listed.licence: listed.units for listed in revocations.every_list(db)}
            requests = [
                Request("patient", position, _withdraw_patient(db, workspace, name, all_matches))
                for position, name in enumerate(patients, 1)
            ]
            people.withdraw_recognised(db)
            requests += _withdraw_records(db, workspace, records, time)
        lists = [
            Published(
                each.licence,
                _list_path(workspace, each.licence),
                each.number,
                each.units,
                each.units - before.get(each.licence, 0),
                each.purge_by,
            )
            for each in _revoke_and_list(workspace, time)
        ]
        unread = erasure.erase_attributed(workspace)
        if any(request.outcome != "ambiguous" for request in requests):
            erasure.erase_unattributed(workspace, records)
        if ledger:
            _send(workspace, ledger)
    return Withdrawal(all(request.outcome == "withdrawn" for request in requests), requests, lists, unread)


def revoke_withdrawn(workspace: Workspace, time: datetime) -> None:
    """For a build, whose sources may show that a withdrawn patient and a released one are the same person."""
    _revoke_and_list(workspace, time)
    erasure.erase_attributed(workspace)


def _revoke_and_list(workspace: Workspace, time: datetime) -> list[revocations.SignedList]:
    """Revoke all that withdrawn people still have released, and bring the lists up to date. The lock must be held."""
    with workspace.registry() as db:
        _revoke(db, workspace, people.units_of_withdrawn(db), time)
    tasks = withdraw_tasks(workspace)
    with workspace.registry() as db:
        revocations.add_tasks(db, tasks)
        revocations.issue(db, workspace.keys.signer("system"), time, workspace.policy.controller)
        lists = revocations.every_list(db)
    for listed in lists:
        path = _list_path(workspace, listed.licence)
        path.parent.mkdir(exist_ok=True)
        for file, content in ((path, listed.document), (Path(f"{path}{layout.SIGNATURE}"), listed.signature)):
            if not file.is_file() or file.read_bytes() != content:
                atomic.write(file, content, public=True)
    return lists


def _check(patients: Sequence[str], records: Sequence[str]) -> None:
    if not (patients or records) or not all([*patients, *records]):
        raise InputError("Name at least one patient or record. No id may be empty.")
    for position, key in enumerate(records, 1):
        type_name, _, own = key.partition("/")
        if not (own and type_name.isidentifier()):
            raise InputError(f"Record {position}: name it as Type/id, such as Encounter/42. Nothing was withdrawn.")
        if type_name.lower() == "patient":
            raise InputError(f"Record {position} is a patient. Use --patient. Nothing was withdrawn.")


def _withdraw_patient(
    db: Connection, workspace: Workspace, name: str, all_matches: bool
) -> Literal["withdrawn", "unmatched", "ambiguous"]:
    handle = people.patient_ref(workspace.keys, name)
    found = people.find(db, handle)
    if len(found) > 1 and not (all_matches or people.is_withdrawn_handle(db, handle)):
        return "ambiguous"
    people.withdraw(db, found, handle)
    return "withdrawn" if found else "unmatched"


def _withdraw_records(db: Connection, workspace: Workspace, records: Sequence[str], time: datetime) -> list[Request]:
    refs = [people.record_ref(workspace.keys, key) for key in records]
    wanted, before = set(refs), people.withdrawn_records(db)
    reached = {each.person: each for each in derivations.reach(db, wanted)}
    matched = wanted & set().union(*(each.records for each in reached.values()))
    if not wanted.isdisjoint(before):  # What a build has made since holds nothing of those.
        reached = {each.person: each for each in derivations.reach(db, wanted - before)}
    units = []
    for unit_id, person, held in db.execute("SELECT unit_id, person, records FROM units") if refs else ():
        own, reach = releases.split_refs(held), reached.get(person)
        matched |= (found := wanted.intersection(own))
        if found or (reach and (reach.every_unit or not reach.records.isdisjoint(own))):
            units.append(unit_id)
    people.withdraw_records(db, wanted, [(person, text) for person, each in reached.items() for text in each.texts])
    _revoke(db, workspace, units, time)
    return [Request("record", at, "withdrawn" if ref in matched else "unmatched") for at, ref in enumerate(refs, 1)]


def _revoke(db: Connection, workspace: Workspace, unit_ids: Sequence[str], time: datetime) -> None:
    params = {"stage": "withdraw", "build": build_identity()}
    revocations.revoke(db, unit_ids, workspace.keys.signer("system"), time, params)


def _send(workspace: Workspace, address: str) -> None:
    from chartseal.build.ledger.client import Endpoint

    with workspace.registry() as db:
        chains = [revocations.closed_chains(db, listed.licence) for listed in revocations.every_list(db)]
        try:
            Endpoint(address).send(chain.from_iterable(chains), workspace.keys.signer("system"))
        except (RefusedError, UnfinishedError) as error:
            raise type(error)(f"The withdrawal is recorded and its lists are written, but: {error}") from None


def _list_path(workspace: Workspace, licence: str) -> Path:
    return workspace.path / "revocations" / f"{licence}.json"
