"""Tables of notes and of the CDM, as CSV and JSON Lines. No row may vanish."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from chartseal.tables import Malformed, read_table
from fuzz import mutations, sources

_PERSON = (
    b"person_id,year_of_birth,month_of_birth,day_of_birth,birth_datetime,gender_concept_id,person_source_value\n"
    b"1,1961,4,5,1961-04-05 00:00:00,8532,770011\n2,1975,,,,8507,880022\n"
)
_SAMPLES = {
    "notes": b"note_id,line,patient_id,date,language,dob,text\n"
    b'7,1,770011,2021-03-14,en,05.04.1961,"Seen today,\n""well"""\n7,2,770011,14 March 2021 9:30 pm,de,,No fever.\n',
    "person": _PERSON,
    "measurement": b"measurement_id,person_id,measurement_concept_id,measurement_date,value_as_number,range_low,"
    b'value_source_value,operator_concept_id\n1,1,3019550,2021-03-14,"1,5",1,1.50,4171756\n2,2,0,20210314,,,high,\n',
    "drug_exposure": b"drug_exposure_id,person_id,drug_concept_id,drug_exposure_start_date,drug_exposure_end_date,"
    b"days_supply,refills,quantity\n1,1,1503297,2021-03-14,2021-04-12,30,2,60\n2,2,0,03/14/2021,,,,\n",
}
_WORDS = (b'"', b";", b"\t", b"\r", b"sep=;", b"NULL", b"1.23E+11", b"12.0", b"44269", b"1615714200", b"31/12/2021")


def seeds() -> Iterator[bytes]:
    yield from _SAMPLES.values()
    yield b'{"patient_id": 770011, "date": "2021-03-14", "text": "No fever."}\n{"patient_id": "2", "text": "Well."}\n'


def mutate(data: bytes, dice: mutations.Dice) -> bytes:
    if data.startswith(b"{"):
        return mutations.json_lines(data, dice)
    return mutations.separated(data, dice, (b"\n", b","), _WORDS)


def check(data: bytes, folder: Path) -> None:
    name = next((name for name in _SAMPLES if data.startswith(f"{name}_id".encode())), "notes")
    (folder / "person.csv").write_bytes(_PERSON)
    (path := folder / f"{name}.csv").write_bytes(data)
    sources.read(folder)
    if data.startswith(_SAMPLES[name].partition(b"\n")[0] + b"\n"):
        malformed: list[Malformed] = []
        table = read_table(path, [f"{name.removesuffix('s')}_id"], on_malformed=malformed.append)
        rows = [row for row in csv.reader(io.StringIO(data.decode(), newline="")) if "".join(row).strip(' \t",')]
        assert len(table) + len(malformed) >= len(rows) - 1, "a row was lost"
