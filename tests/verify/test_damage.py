"""One real release for each kind of damage, and the exact findings that it gives."""

import json
import os
from base64 import b64encode
from datetime import timedelta
from hashlib import sha256
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from chartseal.errors import InputError
from chartseal.release import (
    STAGES,
    Attachment,
    Chainer,
    Conformance,
    Coverage,
    Recall,
    Risk,
    Signer,
    Trust,
    canonical,
    make_unit_id,
)
from chartseal.verify import trace, verify
from chartseal.verify.chains import ChainRules, read_event
from chartseal.verify.findings import Findings
from tests.release.sample import (
    CLINICIAN,
    DIGESTS,
    PARAMS,
    SIGNER,
    STRANGER,
    TIME,
    TRUST,
    make_chain,
    make_tables,
    make_units,
    sign_again,
    snapshot,
    write,
    write_revocations,
)

UNITS = make_units()
FIRST = UNITS[0][0].unit_id
GONE = make_unit_id(TIME, b"gone" * 3)
RISK = Risk(3, 3, 1 / 3, 1 / 3, ("age", "sex"), "diagnosis", 0.1)
LEDGER = "ledger/events.jsonl"


def codes(release, trust=TRUST, **options):
    verdict = verify(release, trust, **options)
    assert verdict.ok == (not verdict.findings)
    return set(verdict.finding_counts)


def edit(name, old, new):
    def change(release):
        data = (release / name).read_bytes()
        assert old in data
        (release / name).write_bytes(data.replace(old, new, 1))

    return change


def remove(name):
    return lambda release: (release / name).unlink()


def create(name, data=b"x"):
    return lambda release: (release / name).write_bytes(data)


def swap_for(name, make):
    def change(release):
        (release / name).rename(release.parent / "moved")
        make(release / name)

    return change


def link(path):
    path.symlink_to(path.parents[len(path.parts) - path.parts.index("release") - 1] / "moved")


def holes(path):
    path.touch()
    os.truncate(path, 1 << 40)


def lines(change):
    def rewrite(release):
        (release / LEDGER).write_bytes(b"".join(change((release / LEDGER).read_bytes().splitlines(keepends=True))))

    return rewrite


FILES_CHANGED = {
    "nothing": (lambda release: None, set()),
    "report edited": (edit("REPORT.html", b"Report", b"Rapport"), {"file_digest"}),
    "unit edited": (edit(f"units/{FIRST}.json", b"encounter", b"other"), {"file_digest", "unit_digest"}),
    "file added": (create("units/extra.txt"), {"file_unlisted"}),
    "report removed": (remove("REPORT.html"), {"file_missing"}),
    "signature removed": (remove("SHA256SUMS.sig"), {"file_missing"}),
    "checksums edited": (edit("SHA256SUMS", b"REPORT", b"RAPORT"), {"checksums_signature"}),
    "manifest edited": (edit("MANIFEST.json", b"DLA-1", b"DLA-2"), {"manifest_signature"}),
    "signed by a stranger": (lambda release: sign_again(release, STRANGER), {"key_unknown"}),
    "signed by a clinician": (lambda release: sign_again(release, CLINICIAN), {"key_role"}),
    "link to the same bytes": (swap_for("REPORT.html", link), {"file_link", "file_unreadable"}),
    "pipe for a report": (swap_for("REPORT.html", os.mkfifo), {"file_link", "file_unreadable"}),
    "pipe for a manifest": (swap_for("MANIFEST.json", os.mkfifo), {"file_unreadable"}),
    "a terabyte of holes": (swap_for("REPORT.html", holes), {"file_unreadable"}),
    "linked folder": (swap_for("omop", link), {"file_link", "file_missing", "table_missing"}),
}


@pytest.mark.parametrize("case", FILES_CHANGED)
def test_damage_in_transit(tmp_path, case):
    damage, expected = FILES_CHANGED[case]
    release = write(tmp_path / "release")
    damage(release)
    assert codes(release) == expected


SIGNED_AGAIN = {
    "nothing": (lambda release: None, set()),
    "unit edited": (edit(f"units/{FIRST}.json", b"encounter", b"other"), {"unit_digest"}),
    "note edited": (edit(f"units/{FIRST}.txt", b"[NAME]", b"Meier"), {"unit_file_digest"}),
    "note removed": (remove(f"units/{FIRST}.txt"), {"unit_file_missing"}),
    "note added": (create(f"units/{FIRST}.md"), {"unit_file_unnamed"}),
    "unit added": (create(f"units/{GONE}.json"), {"chain_missing"}),
    "unit removed": (remove(f"units/{FIRST}.json"), {"unit_missing", "unit_count", "split_count", "table_rows"}),
    "licence removed": (remove("LICENCE.txt"), {"file_missing"}),
    "table removed": (remove("omop/measurement.parquet"), {"table_missing"}),
    "table is not Parquet": (create("omop/note.parquet"), {"table_malformed"}),
    "newer format": (edit("MANIFEST.json", b'"schema_version": 1', b'"schema_version": 2'), {"manifest_malformed"}),
    "a time before UTC begins": (
        edit("MANIFEST.json", b"2026-03-01T12:00:00Z", b"0001-01-01T00:00:00+14:00"),
        {"manifest_malformed"},
    ),
    "params edited": (edit("ledger/params.json", b"test", b"best"), {"params_digest"}),
    "params nested deeply": (create("ledger/params.json", b'{"a":' * 10**5), {"params_malformed", "params_missing"}),
    "index edited": (edit("ledger/index.json", b'"chains": 12', b'"chains": 13'), {"ledger_index"}),
    "event dropped": (lines(lambda all: all[:2] + all[3:]), {"chain_broken", "chain_stages", "ledger_index"}),
    "chain cut short": (lines(lambda all: all[:-1]), {"chain_stages", "unit_digest", "ledger_root"}),
    "chains swapped": (lines(lambda all: all[6:] + all[:6]), {"ledger_order", "ledger_root"}),
    "endless line": (lines(lambda all: [*all, b"x" * 10**6]), {"event_malformed"}),
    "last event's time changed": (
        lines(lambda all: [*all[:-1], all[-1].replace(b"T12", b"T13")]),
        {"event_time", "ledger_root"},
    ),
}


@pytest.mark.parametrize("case", SIGNED_AGAIN)
def test_damage_under_fresh_signatures(tmp_path, case):
    damage, expected = SIGNED_AGAIN[case]
    release = write(tmp_path / "release")
    damage(release)
    sign_again(release)
    assert codes(release) == expected


def last_event(**fields):
    def chain(unit_id, content):
        *earlier, last = make_chain(unit_id, content).splitlines(keepends=True)
        return b"".join(earlier) + canonical(json.loads(last) | fields) + b"\n"

    return {"chain": chain}


def chained(**options):
    return {"chain": lambda unit_id, content: make_chain(unit_id, content, **options)}


def changed(count, **fields):
    return {"units": [(replace(unit, **fields), files) for unit, files in UNITS[:count]] + UNITS[count:]}


def person(count, **fields):
    return changed(count, person=replace(UNITS[0][0].person, **fields))


def table(name, change):
    tables = make_tables(UNITS)
    return {"tables": tables | {name: change(tables[name])}}


def column(name, change):
    def replaced(rows):
        values = pa.array(change(rows[name].to_pylist()), rows[name].type)
        return rows.set_column(rows.column_names.index(name), name, values)

    return table("measurement", replaced)


def withdrawn():
    return Chainer(SIGNER, TIME).withdraw(make_chain(GONE, b"", time=TIME - timedelta(days=40)), DIGESTS["withdraw"])


WRITTEN_WRONG = {
    "event signature": (last_event(sig="A" * 86 + "=="), {"event_signature"}),
    "event input": (last_event(input_digest="0" * 64), {"chain_input"}),
    "event number": (last_event(seq=7), {"chain_broken"}),
    "event with a further field": (last_event(note="seen on Monday"), {"event_not_canonical"}),
    "event passed off as another role's": (last_event(actor={"key_id": SIGNER.key_id, "kind": "system"}), {"key_role"}),
    "stage left out": (chained(stages=STAGES[:3] + STAGES[4:]), {"chain_stages"}),
    "stages swapped": (chained(stages=(STAGES[1], STAGES[0], *STAGES[2:])), {"chain_stages"}),
    "events by a stranger": (chained(signer=STRANGER), {"key_unknown"}),
    "events by a clinician": (chained(signer=CLINICIAN), {"key_role"}),
    "events with their own time": (chained(time=TIME - timedelta(days=3)), {"event_time"}),
    "params left out": ({"params": list(PARAMS.values())[1:]}, {"params_missing"}),
    "another country": ({"jurisdiction": "US"}, {"key_jurisdiction"}),
    "root": ({"ledger_root": "0" * 64}, {"ledger_root"}),
    "count": ({"unit_count": 13}, {"unit_count"}),
    "splits": ({"splits": {"train": 4, "test": 8}}, {"split_count"}),
    "empty": ({"units": []}, {"release_empty"}),
    "k": ({"risk": replace(RISK, k=4)}, {"risk_k"}),
    "l": ({"risk": replace(RISK, l=4)}, {"risk_l"}),
    "l counts no unknown value": (person(2, sensitive=None), {"risk_l"}),
    "rho": ({"risk": replace(RISK, rho_avg=0.2)}, {"risk_rho"}),
    "undeclared quasi-identifier": ({"risk": replace(RISK, qis=("age",))}, {"profile_qis"}),
    "two sensitive values": (person(1, sensitive="other"), {"person_inconsistent"}),
    "one person counted twice": (person(1, id="99"), {"person_duplicated", "risk_rho"}),
    "one person in two splits": (changed(1, split="train"), {"person_split"}),
    "an endless label": (person(1, sensitive="x" * 20_000), {"unit_malformed", "split_count", "table_rows"}),
    "no audit": ({"phi_recall": {}}, {"recall_unmet"}),
    "failed audit": ({"phi_recall": {"de": Recall.of(367, 367, 1, "rules")}}, {"recall_unmet"}),
    "failed audit called passed": (
        {"phi_recall": {"de": replace(Recall.of(367, 367, 1, "rules"), passed=True)}},
        {"recall_unmet", "recall_figures"},
    ),
    "bound overstated": (
        {"phi_recall": {"de": replace(Recall.of(400, 400, 1, ""), lower_bound=1)}},
        {"recall_figures"},
    ),
    "transcripts need their own audit": (changed(1, kind="transcript"), {"recall_unmet"}),
    "second language": (changed(1, text_languages=("de-AT", "fr")), {"recall_unmet"}),
    "coverage left out": ({"vocabulary_coverage": {}}, {"coverage_missing"}),
    "coverage overstated": ({"vocabulary_coverage": {"Measurement": Coverage(10, 9, 1, 0)}}, {"coverage_figures"}),
    "signer admits": ({"conformance": Conformance(jurisdiction="not_met")}, {"manifest_claim"}),
    "opinion absent": ({"expert_opinion": Attachment("OPINION.pdf", "0" * 64)}, {"attachment"}),
    "withdrawn without a list": ({"chains": [withdrawn()]}, {"withdrawn_unlisted"}),
    "row dropped": (table("measurement", lambda rows: rows[1:]), {"table_rows"}),
    "person twice": (table("person", lambda rows: pa.concat_tables([rows, rows[:1]])), {"table_rows"}),
    "column added": (table("person", lambda rows: rows.append_column("name", [["Meier"] * 6])), {"table_rows"}),
    "column dropped": (table("person", lambda rows: rows.drop_columns("year_of_birth")), {"table_rows"}),
    "values moved between rows": (column("value_as_number", lambda values: values[::-1]), {"table_rows"}),
    "empty text for none": (column("value_source_value", lambda texts: [t or "" for t in texts]), {"table_rows"}),
    "rows in another order": (table("measurement", lambda rows: rows[::-1]), set()),
}


@pytest.mark.parametrize("pack_above", [1000, 0], ids=["loose", "packed"])
@pytest.mark.parametrize("case", WRITTEN_WRONG)
def test_a_release_that_was_written_wrong(tmp_path, case, pack_above):
    options, expected = WRITTEN_WRONG[case]
    assert codes(write(tmp_path / "release", pack_above=pack_above, **options)) == expected


@pytest.mark.parametrize(
    ("bound", "days", "faulty"), [("valid_from", 1, 1), ("valid_until", -1, 1), ("valid_until", 0, 0)]
)
def test_a_key_is_judged_at_the_time_it_signed(tmp_path, bound, days, faulty):
    trust = Trust((replace(TRUST.keys[0], **{bound: TIME + timedelta(days=days)}),))
    assert codes(write(tmp_path / "release"), trust) == ({"key_validity"} if faulty else set())


@pytest.mark.parametrize(
    ("chains", "listed", "signer", "expected"),
    [
        ([withdrawn()], [GONE], SIGNER, set()),
        ([withdrawn()], [GONE], STRANGER, {"revocations_invalid", "withdrawn_unlisted"}),
        ([], [FIRST], SIGNER, {"revoked_unit", "withdrawn_open"}),
    ],
)
def test_the_shipped_revocation_list(tmp_path, chains, listed, signer, expected):
    write_revocations(tmp_path / "REVOCATIONS.json", listed, signer)
    files = snapshot(tmp_path)
    attached = Attachment("REVOCATIONS.json", sha256(files["REVOCATIONS.json"]).hexdigest())
    assert codes(write(tmp_path / "release", chains=chains, files=files, revocations=attached)) == expected


@pytest.mark.parametrize("name", ["../outside", "/etc/hostname", "REPORT.html"])
def test_checksums_name_nothing_outside_and_nothing_twice(tmp_path, name):
    release = write(tmp_path / "release")
    listing = (release / "SHA256SUMS").read_bytes() + f"{'0' * 64}  {name}\n".encode()
    (release / "SHA256SUMS").write_bytes(listing)
    (release / "SHA256SUMS.sig").write_bytes(SIGNER.sshsig(listing))
    assert codes(release) == {"checksums_malformed"}


@given(st.data())
def test_a_chain_that_skips_parsing_would_have_passed_it(data):
    """Whichever byte differs, even under a fresh hash and signature for each later event."""
    manifest = SimpleNamespace(jurisdiction="DE", release_time=TIME)
    quick, slow = (ChainRules(TRUST, manifest, {DIGESTS[name].hex(): PARAMS[name] for name in PARAMS}) for _ in "12")
    quick.check(make_chain(FIRST, b"first").splitlines(), False, Findings())
    chain = make_chain(GONE, b"second")
    assert quick.check_alike({0: chain})[0].signed == [read_event(line)[1] for line in chain.splitlines()]
    for _ in range(20):
        lines, seq = chain.splitlines(), data.draw(st.integers(0, 5))
        at = data.draw(st.integers(0, len(lines[seq]) - 1))
        lines[seq] = lines[seq][:at] + bytes([data.draw(st.sampled_from(b'07aAgZ+=" '))]) + lines[seq][at + 1 :]
        for later in range(seq + 1, 6):
            event = json.loads(lines[later]) | {"prev": sha256(lines[later - 1]).hexdigest()}
            message = bytes.fromhex(event["prev"] + event["output_digest"] + event["params_digest"])
            lines[later] = canonical(event | {"sig": b64encode(SIGNER.sign(message)).decode()})
        if quick.check_alike({0: b"\n".join([*lines, b""])}):
            found, expected = Findings(), Findings()
            slow.check(lines, False, expected)
            slow.check_signatures(expected)
            quick.check_signatures(found)
            assert found.shown == expected.shown


@pytest.mark.parametrize(("seq", "just_signed", "found"), [(2, False, 1), (2, True, 0), (5, True, 1)])
def test_every_signature_is_checked_unless_the_signer_asks(tmp_path, seq, just_signed, found):
    class Faulty(Signer):
        count = 0

        def sign(self, message):
            self.count += 1
            return super().sign(message + b"x" * (self.count == seq + 1))

    def chain(unit_id, content):
        is_last = unit_id == max(unit.unit_id for unit, _ in UNITS)
        return make_chain(unit_id, content, Faulty(b"e" * 32) if is_last else SIGNER)

    verdict = verify(write(tmp_path / "release", chain=chain), TRUST, just_signed=just_signed)
    assert [finding.code for finding in verdict.findings] == ["event_signature"] * found


def test_bytes_hidden_in_a_shard_are_found(tmp_path):
    release = write(tmp_path / "release", pack_above=0)
    with (release / "units/000000.tar").open("ab") as shard:
        shard.write(b"hidden")
    sign_again(release)
    assert "pack_malformed" in codes(release)


def test_a_small_table_that_unpacks_to_terabytes_is_not_unpacked(tmp_path):
    release = write(tmp_path / "release")
    text = pa.DictionaryArray.from_arrays(pa.array([0] * 10**5, pa.int32()), ["x" * 10**7])
    pq.write_table(
        pa.table({"note_text": text}),
        release / "omop/note.parquet",
        store_schema=False,
        compression="zstd",
        dictionary_pagesize_limit=1 << 30,
        write_statistics=False,
        write_batch_size=10**5,
    )
    sign_again(release)
    assert codes(release) == {"table_malformed"}


BOMBS = {
    "rows of nothing": (lambda: pa.table({"note_id": pa.nulls(10**7, pa.int64())}), {"row_group_size": 10**7}),
    "text that repeats the row before": (
        lambda: pa.table({"note_text": ["x" * 10**5] * 1000}),
        {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "write_statistics": False},
    ),
}


@pytest.mark.parametrize("case", BOMBS)
def test_a_table_cannot_stand_for_far_more_than_its_size(tmp_path, case):
    release, (make, options) = write(tmp_path / "release"), BOMBS[case]
    pq.write_table(make(), release / "omop/note.parquet", compression="zstd", **options)
    sign_again(release)
    assert codes(release) == {"table_malformed"}


def test_one_large_file_under_many_names_is_not_read_for_each(tmp_path):
    release = write(tmp_path / "release")
    (release / "REPORT.html").write_bytes(b"x" * 2**21)
    for number in range(100):
        (tmp_path / str(number)).hardlink_to(release / "REPORT.html")
    assert codes(release) == {"file_unreadable"}


@pytest.mark.parametrize("ledger", [b"\n" * 10**6, b"x" * 10**6], ids=["empty lines", "one line"])
def test_trace_reads_no_more_than_a_block_can_hold(tmp_path, ledger):
    release = write(tmp_path / "release")
    (release / LEDGER).write_bytes(ledger)
    with pytest.raises(InputError, match="too long"):
        trace(release, FIRST, TRUST)


def test_a_file_name_cannot_steer_the_terminal(tmp_path):
    release = write(tmp_path / "release")
    (release / "\x1b[2J\nVerified").touch()
    (release / os.fsdecode(b"\xff")).touch()
    text = verify(release, TRUST).text()
    assert "\\x1b[2J\\nVerified" in text
    assert "\x1b" not in text.encode().decode()


@pytest.fixture(scope="module", params=[1000, 0], ids=["loose", "packed"])
def intact(tmp_path_factory, request):
    release = write(tmp_path_factory.mktemp("intact") / "release", pack_above=request.param)
    return release, snapshot(release)


@given(st.data(), st.booleans())
def test_any_changed_byte_gives_a_verdict_and_never_an_error(intact, data, signed_again):
    release, files = intact
    name = data.draw(st.sampled_from(sorted(name for name in files if not name.endswith(".sig"))))
    damaged = bytearray(files[name])
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        (release / name).write_bytes(damaged)
        if signed_again:
            sign_again(release)
        bound_by_the_ledger = name.startswith(("units/", LEDGER))
        assert not verify(release, TRUST).ok or (signed_again and not bound_by_the_ledger)
    finally:
        (release / name).write_bytes(files[name])
        sign_again(release)
