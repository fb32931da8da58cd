import json
import shutil
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from types import SimpleNamespace

import pytest

from chartseal.build.pipeline import build
from chartseal.build.status import status
from chartseal.build.withdrawal import withdraw
from chartseal.errors import InputError
from chartseal.release import Release, Revocations, events, parse
from chartseal.verify import purge, verify
from chartseal.workspace import Workspace, audits, notes, people
from tests.operations.builds import sharded
from tests.release.sample import second_opinion, snapshot


def units(release):
    return {unit.unit_id: unit for unit in Release(release).units()}


def revoked(workspace, licence="DLA-1"):
    listed = parse((workspace.path / f"revocations/{licence}.json").read_bytes(), Revocations, "list")
    return listed, {entry.unit_id for entry in listed.units}


def with_patients(export, folder, change):
    """A copy of the export in which `change` has edited the Patient resources, given by id."""
    file = shutil.copytree(export.export, folder) / "Patient.ndjson"
    patients = {patient["id"]: patient for patient in map(json.loads, file.read_text().splitlines())}
    change(patients)
    file.write_text("\n".join(map(json.dumps, patients.values())))
    return SimpleNamespace(export=folder, vocabulary=export.vocabulary)


def test_withdraw_purge_verify_and_build_again(cli, shared, hospital, export, built, tmp_path):
    (workspace, first), patient = built, hospital.patients[1]
    before, trust, sent = units(first), workspace.trust_file, workspace.path / "revocations/DLA-1.json"
    said = cli("withdraw", "--patient", patient.mrn, "--workspace", workspace.path)
    assert patient.mrn not in said.stdout + said.stderr
    listed, gone = revoked(workspace)
    (person,) = {before[unit_id].person.id for unit_id in gone}
    assert gone == {unit_id for unit_id, unit in before.items() if unit.person.id == person}
    assert (len(gone), listed.number, listed.purge_by - listed.issued_at) == (len(patient.visits), 1, timedelta(30))
    assert "ships with the next release" in cli("status", "--workspace", workspace.path).stdout

    assert verify(first, trust, revocations=sent).finding_counts.keys() == {"revoked_unit"}
    assert purge(first, sent, trust).ok
    assert units(first).keys() == before.keys() - gone

    second = tmp_path / "second"
    manifest = sharded(export, workspace, second).manifest
    assert second_opinion(shared, second, trust)["problems"] == []
    assert verify(second, trust, revocations=sent).measured.withdrawn == len(gone)
    assert person not in {unit.person.id for unit in units(second).values()}
    assert (second / "REVOCATIONS.json").read_bytes() == sent.read_bytes()
    assert (manifest.number, manifest.predecessor) == (2, sha256((first / "MANIFEST.json").read_bytes()).hexdigest())
    assert [event.stage for event in events(Release(second).chain(min(gone)))][-2:] == ["release", "withdraw"]
    assert status(workspace).licences[0].revocations.shipped


def test_every_licence_gets_its_own_cumulative_list(export, built, tmp_path):
    workspace, first = built
    (other := workspace.path / "other.toml").write_text(
        workspace.policy_file.read_text().replace("DLA-1", "DLA-2").replace("Test Hospital", "Old Name")
    )
    sharded(export, Workspace(workspace.path, policy_file=other), tmp_path / "other")
    other.write_text(other.read_text().replace("Old Name", "New Name"))
    sharded(export, Workspace(workspace.path, policy_file=other), tmp_path / "renamed")
    withdraw(workspace, patients=["pat-1"])
    earlier = revoked(workspace)[1]
    workspace.rotate_signing_keys()
    assert [listed.number for listed in withdraw(workspace, patients=["Patient/pat-2"]).lists] == [2, 2]
    assert earlier < revoked(workspace)[1]
    assert revoked(workspace)[1].isdisjoint(revoked(workspace, "DLA-2")[1])
    for release, licence in [(first, "DLA-1"), (tmp_path / "other", "DLA-2"), (tmp_path / "renamed", "DLA-2")]:
        purged = purge(release, workspace.path / f"revocations/{licence}.json", workspace.trust)
        assert (purged.ok, purged.units) == (True, len(revoked(workspace)[1]))
    assert sharded(export, workspace, tmp_path / "second").manifest.revocations


def test_withdrawing_again_changes_nothing_and_restores_a_lost_list(built):
    workspace, _ = built
    withdraw(workspace, patients=["pat-1"])
    files = snapshot(workspace.path / "revocations")
    shutil.rmtree(workspace.path / "revocations")
    again = withdraw(workspace, patients=["pat-1"])
    assert (again.ok, again.lists[0].added, snapshot(workspace.path / "revocations")) == (True, 0, files)


def test_a_file_of_ids_as_a_spreadsheet_saves_it(cli, built, tmp_path):
    workspace, _ = built
    (tmp_path / "ids.csv").write_bytes('Patient ID;\r\n"pat-1";\r\n\r\n pat-2 \r\nQuillfeather\r\n'.encode("utf-8-sig"))
    said = cli("withdraw", "--patients", tmp_path / "ids.csv", "--workspace", workspace.path, status=1).stdout
    assert "Withdrew 2 of 3" in said
    assert "line 5: matches nothing" in said
    assert b"Quillfeather" not in said.encode() + b"".join(snapshot(workspace.path).values())


@pytest.mark.parametrize(
    "ids", [{}, {"patients": [" "]}, {"patients": "pat-1"}, {"records": ["42"]}, {"records": ["Patient/1"]}]
)
def test_what_is_no_id_is_refused(fresh, ids):
    with pytest.raises(InputError):
        withdraw(fresh, **ids)


def test_an_id_that_matches_nothing_is_reported_and_remembered(hospital, export, undisturbed, fresh, tmp_path):
    done = withdraw(fresh, patients=[hospital.patients[1].mrn], records=["Encounter/enc-2-0"])
    assert (done.ok, done.lists, [request.outcome for request in done.requests]) == (False, [], ["unmatched"] * 2)
    assert status(fresh).unmatched_patient_ids == 1
    summary = sharded(export, fresh, tmp_path / "release")
    lost = len(hospital.patients[1].visits) + 1
    assert summary.manifest.unit_count == Release(undisturbed.release).manifest.unit_count - lost
    assert status(fresh).unmatched_patient_ids == 0


def test_an_id_that_two_patients_share_withdraws_neither_unless_asked(export, fresh, tmp_path):
    shared_id = with_patients(
        export, tmp_path / "fhir", lambda all: all["pat-2"]["identifier"].append({"value": "pat-1"})
    )
    sharded(shared_id, fresh, tmp_path / "release")
    assert withdraw(fresh, patients=["pat-1"]).requests[0].outcome == "ambiguous"
    assert status(fresh).withdrawn_patients == 0
    assert withdraw(fresh, patients=["pat-1"], all_matches=True).ok
    assert status(fresh).withdrawn_patients == 2


def test_a_patient_found_to_be_a_withdrawn_one_is_revoked_by_the_build(hospital, export, built, tmp_path):
    workspace, _ = built
    withdraw(workspace, patients=["pat-1"])
    link = [{"other": {"reference": "Patient/pat-1"}, "type": "replaced-by"}]
    sharded(
        with_patients(export, tmp_path / "fhir", lambda all: all["pat-2"].update(link=link)),
        workspace,
        tmp_path / "second",
    )
    listed, gone = revoked(workspace)
    assert (listed.number, len(gone)) == (2, sum(len(patient.visits) for patient in hospital.patients[1:3]))


def test_a_draft_can_be_purged_but_its_chains_never_ship(export, fresh, tmp_path):
    workspace = Workspace(fresh)
    build(export.export, workspace, tmp_path / "draft", draft=True, release_time=datetime(2029, 1, 1, tzinfo=UTC))
    withdraw(workspace, patients=["pat-1"])
    gone = revoked(workspace)[1]
    assert purge(tmp_path / "draft", fresh / "revocations/DLA-1.json", workspace.trust).units == len(gone)
    assert not [path for path in tmp_path.glob("draft/units/*") if path.stem in gone]
    sharded(export, workspace, tmp_path / "release")
    assert verify(tmp_path / "release", workspace.trust).measured.withdrawn == 0


def test_a_withdrawn_patients_notes_leave_the_vault(built):
    workspace, _ = built
    with workspace.registry() as db:
        (person,) = people.find(db, people.patient_ref(workspace.keys, "pat-1"))
        notes.queue_for_review(db, [notes.StoredNote(b"a", person, "Mrs Quillfeather waits", "en")])
        audits.open_attempt(db, "en", {b"b"}, [notes.StoredNote(b"b", person, "Mrs Quillfeather is drawn", "en")])
    assert (status(workspace).notes_awaiting_review, status(workspace).audits[0].result) == (1, None)
    withdraw(workspace, patients=["pat-1"])
    assert b"Quillfeather" not in b"".join(snapshot(workspace.vault).values())


@pytest.mark.parametrize("by_mrn", [True, False])
def test_a_patient_who_returns_under_another_key_stays_out(hospital, export, built, tmp_path, by_mrn):
    (workspace, first), mrn = built, hospital.patients[1].mrn
    withdraw(workspace, patients=[mrn if by_mrn else "Patient/pat-1"])
    moved = shutil.copytree(export.export, tmp_path / "fhir")
    for file in moved.glob("*.ndjson"):
        file.write_text(file.read_text().replace('pat-1"', 'moved-1"'))
    summary = sharded(SimpleNamespace(export=moved, vocabulary=export.vocabulary), workspace, tmp_path / "second")
    assert summary.manifest.unit_count == len(units(first)) - len(hospital.patients[1].visits)
    assert (status(workspace).withdrawn_patients, status(workspace).unmatched_patient_ids) == (2, 0)
    assert withdraw(workspace, patients=[mrn], all_matches=not by_mrn).ok
