import io

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from chartseal.verify import rows, verify
from chartseal.verify.pages import row_groups, unpacked_size
from tests.release.sample import TRUST, make_tables, make_units, sign_again, write, write_trust


@pytest.mark.parametrize(
    "options", [{}, {"use_dictionary": False}, {"data_page_version": "2.0", "write_page_checksum": True}]
)
def test_page_headers_add_up_to_what_an_honest_footer_says(options):
    table, file = pa.table({"key": range(50_000), "text": [f"value {n % 7000}" for n in range(50_000)]}), io.BytesIO()
    pq.write_table(table, file, compression="zstd", data_page_size=20_000, **options)
    stated = pq.read_metadata(file)
    (group,) = row_groups(io.BytesIO(file.getvalue()[-8 - stated.serialized_size : -8]))
    assert group.rows == 50_000
    assert unpacked_size(file, group) == pytest.approx(stated.row_group(0).total_byte_size, rel=0.01)


def test_a_footer_that_contradicts_its_schema_does_not_abort_the_process(cli, tmp_path):
    """The first column becomes required, while its statistics still count nulls."""
    release = write(tmp_path / "release")
    table, optional = release / "omop/person.parquet", b"\x25\x02\x18\x09person_id"
    table.write_bytes(table.read_bytes().replace(optional, b"\x25\x00" + optional[2:]))
    sign_again(release)
    assert "table_malformed" in cli("verify", release, "--trust", write_trust(tmp_path), status=1).stdout


def test_a_table_from_another_writer_is_read(tmp_path):
    release = write(tmp_path / "release")
    duckdb.from_arrow(make_tables(make_units())["measurement"]).write_parquet(str(release / "omop/measurement.parquet"))
    sign_again(release)
    assert verify(release, TRUST).ok


def test_a_row_group_past_the_limit_is_not_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_MAX_GROUP_BYTES", 200)
    assert verify(write(tmp_path / "release"), TRUST).finding_counts == {"table_malformed": 1}
