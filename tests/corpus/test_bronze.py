"""Reading events: every form of one log gives the same corpus, and bad input names its cause."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from chartseal import InputError, RefusedError, corpus
from chartseal.errors import UnfinishedError
from chartseal.workspace import people
from tests.corpus.support import (
    ROUND,
    START,
    TENANT,
    configure,
    crowd,
    gold,
    paths,
    query,
    refresh,
    session,
    silver,
    staff,
    write,
)
from tests.release import sample
from tests.services import PASSWORD

ROUND_GOLD = {("", "open"): 20, ("open", "labs"): 20, ("open labs", "order"): 20, ("open labs order", "close"): 20}


def as_xes(events):
    body = "".join(
        f'<trace><event><string key="concept:name" value="{e["element"]}"><string key="concept:name" value="inner"/>'
        f'</string><date key="time:timestamp" value="{e["at"].isoformat()}+00:00"/></event>'
        f'<string key="concept:name" value="{e["user_id"]}"/></trace>\n'
        for e in events
    )
    return (
        f'<?xml version="1.0"?>\n<log><global scope="event"><string key="concept:name" value="x"/></global>{body}</log>'
    )


def test_every_format_gives_the_same_version(plain, tmp_path):
    events = crowd(staff(plain, 20))
    first = refresh(plain, events)
    assert gold(plain, first.version) == ROUND_GOLD
    pq.write_table(pa.Table.from_pylist(events), tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text(
        "".join(json.dumps(e | {"at": e["at"].replace(tzinfo=UTC).timestamp()}) + "\n" for e in events)
    )
    rows = [f"{e['tenant_id']}; {e['user_id']};{e['at']:%d.%m.%Y %H:%M:%S};{e['element']}\r\n" for e in events]
    (tmp_path / "a.csv").write_text(
        "\ufeffAudit trail\r\n\r\nTenant ID;USER_ID;At;Element\r\n" + "".join(rows) + "Total;;;80\r\n"
    )
    for name in ("a.parquet", "a.jsonl", "a.csv"):
        again = refresh(plain, tmp_path / name)
        assert (again.version, again.status) == (first.version, "unchanged"), name

    (tmp_path / "a.xes.gz").write_bytes(gzip.compress(as_xes(events).encode()))
    result = refresh(plain, tmp_path / "a.xes.gz", tenant=TENANT, columns={"user_id": "case:concept:name"})
    assert gold(plain, result.version) == ROUND_GOLD


def test_events_with_one_timestamp_keep_the_order_of_the_source(plain):
    users = [*staff(plain, 20), "NA"]
    events = [{"tenant_id": TENANT, "user_id": user, "at": START, "element": step} for step in ROUND for user in users]
    assert paths(plain, refresh(plain, events).version) == [ROUND] * 21


def test_what_is_dropped_is_counted(plain):
    events = crowd(staff(plain, 20)) + session("x", tenant_id="south") + session("x", tenant_id="") + session("")
    events += session("x", [""]) + session("x", ["open"], at="") + session("x", ["open"], START - timedelta(seconds=1))
    events += session("x", ["open"], START + timedelta(days=1))
    result = refresh(plain, events, since=START, until=START + timedelta(days=1))
    dropped = {"tenant has not opted in": 4, "no tenant_id": 4, "no user_id": 4, "no element": 1, "no at": 1}
    assert result.dropped == dropped | {"outside the window": 2}
    assert (result.events, result.examples, result.kept) == (96, 80, 80)


def test_the_tenant_option_never_relabels_another_tenants_events(plain):
    result = refresh(plain, crowd(staff(plain, 20), tenant_id="south"), tenant=TENANT)
    assert (result.dropped, result.examples) == ({"another tenant": 80}, 0)


def test_the_last_days_are_whole_days(plain):
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    events = [e for hours in (1, -1, -47, -49) for e in session("x", ["open"], midnight + timedelta(hours=hours))]
    assert refresh(plain, events, last_days=2).examples == 2


def test_a_file_that_is_named_twice_is_read_once(plain, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "_SUCCESS").touch()
    log = write(folder / "a.csv", crowd(staff(plain, 20)))
    assert corpus.refresh([log, folder], plain, owner="Ada").events == 80


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("user_id,at,element\nSecret,2025-01-01,a", {}, "Give --tenant"),
        ("user,at,element\nSecret,2025-01-01,a", {"tenant": TENANT}, "no column named 'user_id'.*--column"),
        ("user_id,at,element\nu,2025-01-01,a\nu,Secret,a", {"tenant": TENANT}, "line 3: not a date"),
        ("user_id,at,element\nu,01/02/2025,a", {"tenant": TENANT}, "--date-order"),
        ("user_id,at,element\nu,2025-01-01,a", {"tenant": TENANT, "columns": ["patient_id=mrn"]}, "no source has"),
        ("user_id,at,element\nu,2025-01-01,a", {"columns": ["patient=mrn"]}, "The fields are"),
        ("<?xml version='1.0'?><log><trace><event>", {"tenant": TENANT}, "broken or cut short"),
        ("<!DOCTYPE log [<!ENTITY a 'Secret'>]><log>&a;</log>", {"tenant": TENANT}, "XML entities"),
        ("<?xml version='1.0'?><Secret/>", {"tenant": TENANT}, "not an XES log"),
        ("<log>" + "<list>" * 200, {"tenant": TENANT}, "nested"),
        (as_xes(session("Secret")), {"tenant": TENANT}, "no event has a user_id"),
        ("", {"domain": "../x"}, "A domain"),
        ("", {"since": START, "until": START}, "ends before"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_version(plain, tmp_path, content, options, message):
    (tmp_path / "log").write_text(content)
    with pytest.raises(InputError, match=message) as raised:
        refresh(plain, tmp_path / "log", **options)
    assert "Secret" not in str(raised.value)
    assert corpus.list_versions(plain) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('timezone = "UTC"', "Did you mean `time_zone`, at the top"),
        ("values = []", r"under \[allow\]"),
        ("k = 1", ">= 10"),
        ("format = 2", "format"),
        ('time_zone = "Mars"', "IANA"),
        ('[store]\nurl = "postgresql://me:Secret@127.0.0.1/x"', "PGPASSWORD"),
    ],
)
def test_a_wrong_setting_is_an_error(workspace, text, message):
    configure(workspace, text)
    with pytest.raises(InputError, match=message) as raised:
        corpus.list_versions(workspace)
    assert "Secret" not in str(raised.value)


def test_the_commented_settings_are_the_defaults(workspace):
    from chartseal.corpus import settings

    assert corpus.initialise(workspace).read_text().startswith("# The settings")
    assert settings.load(workspace) == settings.Settings()


def test_postgresql_is_read_by_a_role_that_can_only_read(plain, postgres):
    import psycopg

    url, users = postgres.new_database(), staff(plain, 20)
    with psycopg.connect(url) as db:
        db.execute("""
            CREATE TABLE ui_interaction_events (
                tenant_id text, user_id text, at timestamptz, element text, session_id int
            );
            CREATE TABLE hospital_events (tenant_id text, actor text, created_at timestamp, event_type text);
            CREATE ROLE reader LOGIN PASSWORD 'reads'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader
        """)
        for number, user in enumerate(users):
            for tenant, start in ((TENANT, START), ("south", START), (TENANT, START - timedelta(days=9))):
                for e in session(user, start=start):
                    if e["element"] == "order":
                        db.execute("INSERT INTO hospital_events VALUES (%s, %s, %s, 'order')", [tenant, user, e["at"]])
                    else:
                        row = [tenant, user, e["at"].replace(tzinfo=UTC), e["element"], number]
                        db.execute("INSERT INTO ui_interaction_events VALUES (%s, %s, %s, %s, %s)", row)
    reader = url.replace(f"postgres:{PASSWORD}", "reader:reads")
    result = refresh(plain, reader, columns=["user_id=actor"], since=START)
    assert result.events == 80, "the server must do the filtering"
    assert gold(plain, result.version) == ROUND_GOLD
    assert {tuple(row["source_signals"]) for row in silver(plain, result.version)} == {("action", "attention")}

    with pytest.raises(InputError, match="hospital_events: no column for user_id"):
        refresh(plain, reader)
    with pytest.raises(UnfinishedError, match="refused the user or the password") as raised:
        refresh(plain, reader.replace("reads", "Secret"))
    with pytest.raises(UnfinishedError, match="no such database") as misplaced:
        refresh(plain, reader + "Secret")
    assert "Secret" not in str(raised.value) + str(misplaced.value) + str(query(plain, "SELECT * FROM ml_refresh_log"))


def consultations(workspace, folder, patients):
    """A release of this workspace with a transcript for each patient, whose id is MRN-n."""
    from chartseal.release import Recall, audit_key

    units, signer = [], workspace.keys.signer()
    with workspace.registry() as db:
        for number, (unit, _) in enumerate(sample.make_units(patients, each=1)):
            files = {f"{unit.unit_id}.txt": f"Any allergies? Since [DATE:-{number}d].\nI keep {number} bees.".encode()}
            digests = {name: sha256(text).hexdigest() for name, text in files.items()}
            units.append((msgspec.structs.replace(unit, kind="transcript", files=digests), files))
            handle = people.patient_ref(workspace.keys, f"MRN-{number}")
            people.enrol(db, [handle], [handle])
            sql = """INSERT INTO units (licence, unit_id, source_ref, person, first_row, row_capacity)
                VALUES ('L', ?, '', ?, 0, 0)"""
            db.execute(sql, (unit.unit_id, *people.find(db, handle)))
    recall = {audit_key("de", True): Recall.of(400, 400, 1, "rules")}
    signed = {"signer": signer, "chain": lambda unit_id, content: sample.make_chain(unit_id, content, signer)}
    return sample.write(folder, units, jurisdiction="US", phi_recall=recall, **signed)


def test_transcripts_come_from_a_verified_release_with_their_own_consent(plain, tmp_path):
    release = consultations(plain, tmp_path / "release", 90)
    assert "opted in" in refresh(plain, release, tenant=TENANT).why_empty
    corpus.set_consent(TENANT, plain, enabled=True, by="Olu", scope=corpus.Scope(signals=("transcript",)))
    result = refresh(plain, release, tenant=TENANT)
    assert result.dropped == {"transcript of someone withdrawn, erased or held out": 90}
    assert {cell[-2:] for cell in gold(plain, result.version)} == {
        ("", "any allergies?"),
        ("any allergies?", "since [date]."),
    }
    assert paths(plain, result.version) == [["any allergies?", "since [date].", None]] * 60

    successor = corpus.erase(plain, patient="MRN-1").successors[result.version]
    assert len(silver(plain, successor)) == refresh(plain, release, tenant=TENANT).users == 59

    next((release / "units").glob("*.txt")).write_text("Changed.")
    with pytest.raises(RefusedError, match="does not verify"):
        refresh(plain, release, tenant=TENANT)
