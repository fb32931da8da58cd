"""Errors, named for what the caller can do. A message says what, where and what to try, and never quotes a value."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class ChartsealError(Exception):
    """Base of every error that chartseal raises on purpose."""


class InputError(ChartsealError, ValueError):
    """Mend the named file, argument or setting, then try again. Exit 2."""


class RefusedError(ChartsealError):
    """The input was understood and a check said no. Exit 1."""


class UnfinishedError(ChartsealError):
    """Run the same command again: what was finished is kept. Exit 2."""


class BusyError(UnfinishedError):
    """Another command holds the lock. Run this one again when that has ended. Exit 2."""


class MissingExtraError(ChartsealError):
    """Install the named extra. Exit 2."""


def missing_extra(extra: str, module: str | None) -> MissingExtraError:
    """The command names this interpreter, whose pip has chartseal already and fetches only what the extra adds."""
    install = f'{shlex.quote(sys.executable)} -m pip install "chartseal[{extra}]"'
    return MissingExtraError(f"This needs the '{extra}' extra ({module} is missing). Run: {install}")


def unforeseen(error: Exception) -> str:
    """Its message may quote a record, so this gives only its type and place."""
    import traceback

    place = "".join(traceback.format_tb(error.__traceback__))
    return f"Internal error ({type(error).__name__}). Please report it with these lines:\n{place}"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the import of an optional part, so that its absence names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_extra(extra, error.name) from None
