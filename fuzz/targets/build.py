"""A whole release from a feed or an export with hundreds of odd records. None of them may stop it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from chartseal import Workspace, build_release
from chartseal.demo import codes
from chartseal.errors import RefusedError
from fuzz import mutations
from fuzz.targets import fhir, hl7

SLOW_SECONDS = 30
_PEOPLE = 24
_CHANGES = 3


def seeds() -> Iterator[bytes]:
    """Every sample of the readers' own targets, given to a few people who meet k."""
    about = {"resourceType": "Patient", "gender": "female", "birthDate": "1961-04-05"}
    resources = [about | {"id": f"p{number}"} for number in range(_PEOPLE)]
    for number, resource in enumerate(map(json.loads, fhir.seeds())):
        subject = {"reference": f"Patient/p{number % _PEOPLE}"}
        resources.append(resource | {name: subject for name in ("subject", "patient") if name in resource})
    yield b"".join(json.dumps(resource).encode() + b"\n" for resource in resources)
    single = [each for each in hl7.seeds() if each.startswith(b"MSH|^~") and each.count(b"MSH") == 1]
    pid = b"\rPID|1||7700%d^^^GEN^MR||Brandvold^Odalys||19610405|F"
    yield b"\n".join(re.sub(rb"\rPID\|[^\r]*", pid % (n % _PEOPLE), each) for n, each in enumerate(single))


def mutate(data: bytes, dice: mutations.Dice) -> bytes:
    """Always from a seed, since changes that pile up leave nothing to release."""
    seed = dice.donor()
    lines, format = seed.split(b"\n"), hl7 if seed.startswith(b"MSH") else fhir
    own = mutations.Dice(dice.getrandbits(32), list(filter(None, lines)))
    for at in own.choices(range(_PEOPLE, len(lines) - 1), k=_CHANGES * len(lines) // 2):
        lines[at] = format.mutate(lines[at], own).rstrip(b"\n")
    return b"\n".join(lines)


def check(data: bytes, folder: Path) -> None:
    (source := folder / ("export.ndjson" if data.startswith(b"{") else "feed.hl7")).write_bytes(data)
    codes.write_vocabulary(folder / "vocabulary")
    policy = Workspace.create(folder / "w", "Test Hospital", "US").policy_file
    policy.write_text(policy.read_text().replace("\nl = 3", "\nl = 1").replace('notes = "withhold"', 'notes = "mask"'))
    try:
        build_release(source, folder / "w", folder / "release", vocabulary=folder / "vocabulary", draft=True)
    except RefusedError as error:
        assert "Nothing can be released" in str(error), "the release failed its own check"
