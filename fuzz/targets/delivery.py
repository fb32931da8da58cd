"""A task and its grading, as `verify` judges them. An input is the two files, each on a line.

`delivery.jsonl` holds one from the demo, after a line with its events and the reference models.
"""

from collections.abc import Iterator
from pathlib import Path

from chartseal.release import Event, parse
from chartseal.release.tasks import Grading, Task
from chartseal.verify.tasks import Fault, task_faults
from fuzz import mutations

MAY_QUOTE = True

_SETTING, _, _SEED = Path(__file__).with_suffix(".jsonl").read_bytes().partition(b"\n")
_EVENTS, _PANEL = parse(_SETTING, tuple[list[Event], list[str]], "delivery.jsonl")

mutate = mutations.json_lines


def seeds() -> Iterator[bytes]:
    assert not _faults(_SEED), "the sample no longer passes, so inputs would stop at its fault"
    yield _SEED


def check(data: bytes, folder: Path) -> None:
    _faults(data)


def _faults(data: bytes) -> list[Fault]:
    task, _, grading = data.partition(b"\n")
    return list(task_faults(parse(task, Task, "task"), parse(grading, Grading, "grading"), _EVENTS, _PANEL, True))
