"""A task and its grading, as `verify` judges them. An input is the two files, each on a line."""

import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from chartseal.release import Event, Release, events, parse
from chartseal.release.tasks import Grading, Task, grading_file
from chartseal.verify.tasks import task_faults
from fuzz import mutations

MAY_QUOTE = True

_DEMO = Path(__file__).parents[1] / "work/demo"


@cache
def _delivered() -> tuple[bytes, list[Event], list[str]]:
    if not _DEMO.exists():
        subprocess.run([sys.executable, "-m", "chartseal", "demo", _DEMO], check=True, capture_output=True)
    task = min(_DEMO.glob("*/tasks/*.json"))
    release = Release(task.parents[1])
    files = (
        msgspec.json.format(each, indent=-1) for each in (task.read_bytes(), release.read(grading_file(task.stem)))
    )
    return b"\n".join(files), events(release.chain(task.stem)), release.manifest.evaluation["reference_models"]


def seeds() -> Iterator[bytes]:
    yield _delivered()[0]


mutate = mutations.json_lines


def check(data: bytes, folder: Path) -> None:
    (task, _, grading), (_, signed, panel) = data.partition(b"\n"), _delivered()
    list(task_faults(parse(task, Task, "task"), parse(grading, Grading, "grading"), signed, panel, True))
