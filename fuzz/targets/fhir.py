"""FHIR resources and bundles, each on a line."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from chartseal.demo import fhir, hospital
from chartseal.sources.fhir.entries import CONVERTERS
from fuzz import mutations, sources

mutate = mutations.json_lines


def seeds() -> Iterator[bytes]:
    made = {each["resourceType"]: each for each in fhir.resources(hospital.patients(2))}
    resources = msgspec.json.decode(msgspec.json.encode(list(made.values())))
    entries = [{"fullUrl": f"urn:uuid:{each['id']}", "resource": each} for each in resources]
    deletion = {"request": {"method": "DELETE", "url": "Patient/1"}, "response": {"lastModified": "2021-03-14"}}
    resources += [{**resources[-1], "contained": resources[:4]}]
    resources += [{"resourceType": "Bundle", "type": "history", "entry": [*entries[:5], deletion]}]
    for content in sources.public("fhir/hl7_r4_spec_examples.zip"):
        with suppress(ValueError):
            if (example := json.loads(content)).get("resourceType") in (*CONVERTERS, "Bundle"):
                resources.append({name: value for name, value in example.items() if name != "text"})
    return (json.dumps(resource).encode() + b"\n" for resource in resources)


def check(data: bytes, folder: Path) -> None:
    (folder / "export.ndjson").write_bytes(data)
    items = sources.read(folder)
    lines = [line for line in data.split(b"\n") if line.strip()]
    if all(line.startswith(b'{"resourceType": "') and b'"Bundle"' not in line for line in lines):
        assert len(items) >= len(lines), "a resource was lost"
