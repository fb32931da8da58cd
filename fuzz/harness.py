"""What counts as a finding: any error that is not ours, an input's value in a message, or a slow input."""

import importlib
import pkgutil
import tempfile
import time
from pathlib import Path
from typing import Any

from fuzz import mutations, targets
from fuzz.mutations import PLANTED, Dice

TARGETS = [module.name for module in pkgutil.iter_modules(targets.__path__)]
_SLOW_SECONDS = 2


class LeakError(Exception):
    """A message or a count's name quotes the input."""


class SlowError(Exception):
    pass


def load(name: str) -> Any:
    return importlib.import_module(f"fuzz.targets.{name}")


def mutated(target: Any, data: bytes, dice: Dice) -> bytes:
    """Mostly along the format's structure, as random bytes seldom get past the first check."""
    return mutations.raw(data, dice) if dice.random() < 0.1 else target.mutate(data or dice.donor(), dice)


def examine(target: Any, data: bytes, timed: bool = True) -> None:
    """A target may set `SLOW_SECONDS`, and `MAY_QUOTE` if its input identifies nobody."""
    from chartseal.errors import ChartsealError

    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        try:
            target.check(data, Path(folder))
        except ChartsealError as error:
            if not getattr(target, "MAY_QUOTE", False):
                check_unquoted(str(error))
    if timed and time.process_time() - start > getattr(target, "SLOW_SECONDS", _SLOW_SECONDS):
        raise SlowError


def check_unquoted(*messages: str) -> None:
    if quoting := [message for message in messages if PLANTED.lower() in message.lower()]:
        raise LeakError(quoting[0])
