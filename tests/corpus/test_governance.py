"""Consent, erasure, the logs and the schedule, on both stores."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from chartseal import InputError, RefusedError, corpus
from chartseal.corpus import governance, refreshing
from chartseal.corpus.store import versions
from chartseal.corpus.store.access import opened
from chartseal.errors import BusyError
from tests.corpus.support import TENANT, crowd, gold, paths, query, refresh, session, silver, staff, ward, write


def fail(*_, **__):
    raise OSError(28, "No space left on device")


def test_without_an_opt_in_the_corpus_is_empty_and_says_why(workspace):
    result = refresh(workspace, ward(workspace))
    assert "corpus consent TENANT --enable" in result.why_empty
    assert corpus.show(result.version, workspace).manifest.row_count == 0


def test_a_version_has_a_signed_manifest_with_every_field(either):
    with pytest.raises(InputError, match="owner"):
        corpus.refresh("events.csv", either, owner=" ")
    version = refresh(either, ward(either)).version
    shown = corpus.show("latest", either)
    manifest = shown.manifest
    assert (manifest.snapshot_version, manifest.owner, manifest.row_count) == (version, "Ada Owner", 12)
    assert version == f"nav-{manifest.created_at.date()}-001"
    assert (manifest.date_range.start, manifest.date_range.end) == ("2025-03-01", "2025-04-01")
    assert {shown.tenants[ref]: signals for ref, signals in manifest.consent_scope.items()} == {TENANT: ["attention"]}
    either.rotate_signing_keys()
    assert corpus.show(version, either).manifest == manifest


def test_withdrawn_consent_purges_the_tenant_and_keeps_the_history(either, tmp_path):
    corpus.set_consent("south", either, enabled=True, by="Sam")
    users = staff(either, 40)
    version = refresh(either, crowd(users[:20], ["a"]) + crowd(users[20:], ["b"], tenant_id="south")).version
    corpus.export(version, either, tmp_path / "out")
    successor = corpus.set_consent("south", either, enabled=False, by="Sue").purged.successors[version]
    assert gold(either, successor) == {("", "a"): 20}
    assert gold(either, version) == {} and silver(either, version) == []
    assert not (tmp_path / "out").exists()
    assert list(corpus.show(successor, either).tenants.values()) == [TENANT]
    assert corpus.show(successor, either).manifest.lineage.parent == version
    assert [(c.enabled, c.approved_by) for c in corpus.consent_history(either)[1:]] == [(True, "Sam"), (False, "Sue")]
    with pytest.raises(RefusedError, match=f"successor, {successor}"):
        corpus.export(version, either, tmp_path / "out")


def test_consent_is_checked_again_at_export(either, tmp_path):
    version = refresh(either, ward(either)).version
    with opened(either) as store, store.db.transaction():
        store.db.execute("UPDATE ml_export_consent SET enabled = FALSE")
    with pytest.raises(RefusedError, match="withdrawn consent"):
        corpus.export(version, either, tmp_path / "out")
    assert corpus.access_log(either)[-2].action == "export refused"


def test_a_scope_limits_domains_and_formats(plain, tmp_path, toy_model):
    events = ward(plain)
    version = refresh(plain, events).version
    for kind in ("chat", "jsonl"):
        corpus.export(version, plain, tmp_path / kind, format=kind)
    corpus.export(version, plain, tmp_path / "rag", format="rag", model=toy_model)
    corpus.set_consent(TENANT, plain, enabled=True, by="Olu", scope=corpus.Scope(("navigation",), formats=("jsonl",)))
    assert [(tmp_path / kind).exists() for kind in ("chat", "rag", "jsonl")] == [False, False, True]
    assert not list(plain.vault.rglob("*.parquet"))
    with pytest.raises(RefusedError, match="format chat"):
        corpus.export(version, plain, tmp_path / "chat", format="chat")
    assert refresh(plain, events, domain="coding").examples == 0


def test_an_erasure_counts_again_in_every_version_and_lasts(either, tmp_path, toy_model):
    users = staff(either, 25)
    events = crowd(users[:20], ["open", "labs"]) + crowd(users[20:], ["open"])
    old = [refresh(either, events, domain=domain).version for domain in ("navigation", "coding")]
    untouched = refresh(either, crowd(users[1:])).version
    corpus.export(old[0], either, tmp_path / "rag", format="rag", model=toy_model)
    purged = corpus.erase(either, user=users[0])
    assert list(purged.successors) == old
    for successor in purged.successors.values():
        assert gold(either, successor) == {("", "open"): 20}, "labs had exactly 20 users"
    assert not corpus.show(untouched, either).purge
    assert query(either, "SELECT * FROM llm_corpora") == list(either.vault.rglob("*.parquet")) == []
    assert refresh(either, events).dropped == {"erased": 2}
    assert corpus.erase(either, user=users[0]).successors == {}
    assert users[0] not in str(corpus.access_log(either))


def test_erasing_a_patient_cuts_the_session_and_spares_the_rest(plain):
    users = staff(plain, 25)
    events = [e | {"patient_id": f"P{user}{e['element']}"} for user in users for e in session(user)]
    version = refresh(plain, events).version
    successor = corpus.erase(plain, patient=f"P{users[0]}labs").successors[version]
    assert paths(plain, successor)[:2] == [["open"], ["order", "close"]]
    assert paths(plain, refresh(plain, events).version) == paths(plain, successor)


def test_an_erasure_that_is_cut_short_blocks_the_version_and_can_be_finished(either, tmp_path, monkeypatch):
    events = ward(either)
    version = refresh(either, events).version
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(governance.versions, "purge", fail)
        corpus.erase(either, user=events[0]["user_id"])
    with pytest.raises(RefusedError, match="cut short"):
        corpus.evaluate(version, either)
    assert list(corpus.erase(either, user=events[0]["user_id"]).successors) == [version]
    assert len(list(either.vault.rglob("*.crosswalk"))) == 1


def test_an_erasure_deletes_only_what_was_exported(plain, tmp_path):
    events = ward(plain)
    version = refresh(plain, events).version
    for name in ("edited", "moved"):
        corpus.export(version, plain, tmp_path / name, format="jsonl")
    (tmp_path / "edited/train.jsonl").write_text("sorted by hand")
    (tmp_path / "edited/thesis.txt").write_text("mine")
    (tmp_path / "moved").rename(tmp_path / "elsewhere")
    corpus.export(refresh(plain, events[4:]).version, plain, tmp_path / "moved", format="jsonl")
    assert [each.state for each in corpus.erase(plain, user=events[0]["user_id"]).exports] == ["deleted", "missing"]
    assert [path.name for path in (tmp_path / "edited").iterdir()] == ["thesis.txt"]
    assert len(list((tmp_path / "moved").iterdir())) == len(list((tmp_path / "elsewhere").iterdir()))


def test_dropping_a_version_keeps_only_its_manifest(either):
    events = ward(either)
    version = refresh(either, events).version
    corpus.drop(version, either)
    assert corpus.show(version, either).purge.reason == "dropped"
    assert silver(either, version) == list(either.vault.rglob("*.crosswalk")) == []
    assert refresh(either, events).status == "created"


def test_a_read_is_logged_before_it_happens(either, tmp_path, monkeypatch):
    version = refresh(either, ward(either)).version
    monkeypatch.setattr(versions, "read_gold", fail)
    for read in (
        lambda: corpus.export(version, either, tmp_path / "out", actor="eve"),
        lambda: corpus.evaluate(version, either),
    ):
        with pytest.raises(OSError, match="No space"):
            read()
    corpus.list_versions(either)
    corpus.show(version, either)
    log = corpus.access_log(either)
    assert [entry.action for entry in log] == ["consent", "refresh", "export", "evaluate", "list", "show", "read log"]
    assert (log[2].actor, log[2].version, log[2].detail["location"]) == ("eve", version, str(tmp_path / "out"))


def test_a_failed_refresh_leaves_nothing_and_shows_in_the_health(either, monkeypatch):
    events = ward(either)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(refreshing, "_finish", fail)
        refresh(either, events)
    assert corpus.list_versions(either) == []
    assert (corpus.health(either).ok, corpus.health(either).last_refresh) == (False, "failed")
    assert len(silver(either, refresh(either, events).version)) == 72
    assert corpus.health(either).ok


def test_a_killed_refresh_leaves_nothing_and_frees_the_lock(plain, tmp_path):
    log = write(tmp_path / "log.csv", ward(plain))
    script = f"""import os; from chartseal.corpus import refreshing
refreshing._finish = lambda *_: os._exit(9)
refreshing.refresh({str(log)!r}, {str(plain.path)!r}, owner="Ada")"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert refresh(plain, log, wait=False).version.endswith("-001")
    assert query(plain, "SELECT status FROM ml_refresh_log ORDER BY id") == [("interrupted",), ("created",)]


def test_refreshes_take_turns_and_only_a_change_makes_a_version(either, tmp_path):
    events = ward(either)
    log = write(tmp_path / "log.csv", events)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: refresh(either, log), range(3)))
    assert sorted(result.status for result in results) == ["created", "unchanged", "unchanged"]
    assert refresh(either, events + session("x", tenant_id="south")).status == "unchanged"
    assert refresh(either, events[1:]).status == "created"
    with opened(either), pytest.raises(BusyError):
        refresh(either, log, wait=False)


@pytest.mark.parametrize(
    ("table", "change", "part"),
    [
        ("ml_dataset_versions", "manifest = replace(manifest, 'Ada', 'Eve')", "manifest"),
        ("ml_training_examples", "weight = 1", "gold"),
        ("ml_session_trajectories", "role = 'clerk'", "silver"),
    ],
)
def test_sqlite_refuses_a_change_and_one_made_anyway_is_noticed(plain, table, change, part):
    version = refresh(plain, ward(plain)).version
    db = sqlite3.connect(plain.vault / "corpus/corpus.sqlite", isolation_level=None)
    for statement in (f"UPDATE {table} SET {change}", f"DELETE FROM {table}", "DELETE FROM ml_access_log"):
        with pytest.raises(sqlite3.IntegrityError):
            db.execute(statement)
    db.executescript(f"DROP TRIGGER {table}_no_update; UPDATE {table} SET {change}")
    db.close()
    with pytest.raises(RefusedError, match=f"The {part}.* is not what was signed"):
        corpus.evaluate(version, plain)


@pytest.mark.parametrize(("logged", "asked"), [("{}.0", "{}"), ("{}", "000{}"), ("00{}", "{}.0")])
def test_a_number_is_erased_however_the_log_spells_it(plain, logged, asked):
    events = [e for n, user in enumerate(staff(plain, 21), 700) for e in session(user, patient_id=logged.format(n))]
    version = refresh(plain, events).version
    assert len(silver(plain, corpus.erase(plain, patient=asked.format(700)).successors[version])) == 20


def test_latest_is_what_the_last_refresh_reported(either):
    def latest():
        return corpus.show("latest", either).manifest.snapshot_version

    users = staff(either, 22)
    old, new = (refresh(either, crowd(some)).version for some in (users, users[1:]))
    assert (refresh(either, crowd(users)).version, latest()) == (old, old)
    assert refresh(either, crowd(users[1:])).version == new
    assert (list(corpus.erase(either, user=users[0]).successors), latest()) == ([old], new)
    successors = corpus.erase(either, user=users[1]).successors
    assert latest() == successors.pop(new)
    corpus.drop("latest", either)
    assert [latest()] == list(successors.values())
