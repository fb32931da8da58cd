import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from chartseal.errors import RefusedError
from chartseal.release import Release, layout
from chartseal.verify import purge, verify
from tests.release.sample import (
    CLINICIAN,
    STRANGER,
    TRUST,
    make_tables,
    make_units,
    snapshot,
    write,
    write_revocations,
    write_trust,
)

UNITS = make_units()
IDS = [unit.unit_id for unit, _ in UNITS]


@pytest.fixture(params=[1000, 0], ids=["loose", "packed"])
def release(tmp_path, request, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_CHAINS", 4)
    return write(tmp_path / "release", pack_above=request.param)


@pytest.mark.parametrize("count", [1, 2, 6, 12], ids=["a record", "a person", "a location's people", "everyone"])
def test_a_purge_leaves_exactly_the_other_units_and_their_rows(release, tmp_path, count):
    listed = write_revocations(tmp_path / "list.json", IDS[:count])
    assert verify(release, TRUST, revocations=listed).finding_counts.keys() == {"revoked_unit"}
    purged = purge(release, listed, TRUST)
    assert (purged.ok, purged.units, purged.verdict.measured.purged) == (True, count, count)
    assert {name[6:42] for name in Release(release).unit_files()} == set(IDS[count:])
    for name, rows in make_tables(UNITS[count:]).items():
        assert pq.read_table(release / f"omop/{name}.parquet") == rows
    assert purged.verdict == verify(release, TRUST, revocations=listed)
    assert "unit_missing" in verify(release, TRUST).finding_counts
    after = snapshot(release)
    assert (purge(release, listed, TRUST).units, snapshot(release)) == (0, after)


def test_the_commands_and_a_later_list(cli, tmp_path):
    release, trust = write(tmp_path / "release"), write_trust(tmp_path)
    first = write_revocations(tmp_path / "first.json", IDS[:2])
    assert "under k or l" in cli("purge", release, first, "--trust", trust).stdout
    assert not list(release.glob(f"units/{IDS[1]}*"))
    assert "with --revocations" in verify(release, trust).text()
    second = write_revocations(tmp_path / "second.json", IDS[:3], number=2)
    cli("verify", release, "--trust", trust, "--revocations", second, status=1)
    assert json.loads(cli("purge", release, second, "--trust", trust, "--json").stdout)["rows"] == {"measurement": 2}
    assert verify(release, trust, revocations=second).ok
    assert not verify(release, trust, revocations=first).ok


def test_rewritten_tables_are_still_checked(release, tmp_path):
    listed, table = write_revocations(tmp_path / "list.json", IDS[:2]), release / "omop/measurement.parquet"
    original = table.read_bytes()
    purge(release, listed, TRUST)
    pq.write_table(pq.read_table(table)[1:], table)
    assert verify(release, TRUST, revocations=listed).finding_counts == {"table_rows": 1}
    table.write_bytes(original)
    assert verify(release, TRUST, revocations=listed).finding_counts == {"table_rows": 1}
    assert purge(release, listed, TRUST).rows == {"measurement": 4}


def test_what_a_killed_purge_left_half_written_is_deleted(release, tmp_path):
    listed = write_revocations(tmp_path / "list.json", IDS[:2])
    purge(release, listed, TRUST)
    (release / "omop/.measurement.parquet.x1.partial").write_bytes(b"rows")
    assert not verify(release, TRUST, revocations=listed).ok
    assert purge(release, listed, TRUST).files == 1
    assert verify(release, TRUST, revocations=listed).ok


@pytest.mark.parametrize("step", range(4))
def test_an_interrupted_purge_is_finished_by_the_next(release, tmp_path, monkeypatch, step):
    listed, calls = write_revocations(tmp_path / "list.json", IDS[:4]), []

    def failing(real):
        def call(path, *args, **options):
            if path.exists() and len(calls.__iadd__([path])) == step + 1:
                raise KeyboardInterrupt
            return real(path, *args, **options)

        return call

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", failing(Path.replace))
        patch.setattr(Path, "unlink", failing(Path.unlink))
        purge(release, listed, TRUST)
    assert purge(release, listed, TRUST).verdict.ok


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"signer": STRANGER}, "does not hold"), ({"signer": CLINICIAN}, "role"), ({"licence": "DLA-2"}, "another")],
)
def test_a_list_that_is_not_to_be_trusted_deletes_nothing(release, tmp_path, options, complaint):
    before = snapshot(release)
    with pytest.raises(RefusedError, match=complaint):
        purge(release, write_revocations(tmp_path / "list.json", IDS[:2], **options), TRUST)
    assert snapshot(release) == before


def test_an_edited_list_is_refused(release, tmp_path):
    listed = write_revocations(tmp_path / "list.json", IDS[:1])
    listed.write_text(listed.read_text().replace(IDS[0], IDS[5]))
    with pytest.raises(RefusedError, match="signature does not match"):
        purge(release, listed, TRUST)


@pytest.mark.parametrize("name", ["units", "omop", "omop/person.parquet"])
def test_a_link_leads_no_deletion_outside(release, tmp_path, name):
    listed = write_revocations(tmp_path / "list.json", IDS[:2])
    (release / name).symlink_to((release / name).rename(tmp_path / "outside"))
    before = snapshot(tmp_path)
    with pytest.raises(RefusedError, match="Nothing was deleted"):
        purge(release, listed, TRUST)
    assert snapshot(tmp_path) == before
