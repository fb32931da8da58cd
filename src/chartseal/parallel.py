"""Run one function over many tasks on several cores, keeping their order and a bounded number in memory."""

import atexit
import gc
import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any, TypeVar

from chartseal.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""`map`, perhaps over workers."""


def worker_count(requested: int | None) -> int:
    """The number asked for, or every core that this process may use."""
    if requested is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if requested < 1:
        raise InputError("The number of workers must be 1 or more.")
    return requested


@contextmanager
def pool(workers: int) -> Iterator[Executor | None]:
    """Worker processes that end with their parent, or None where this process is the only worker."""
    if workers == 1:
        yield None
        return
    executor = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), initializer=_start_worker)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def ordered_map(
    function: Callable[[Task], Result], tasks: Iterable[Task], executor: Executor | None, workers: int
) -> Iterator[Result]:
    """Like `map`. Unlike `Executor.map`, it draws on `tasks` only as results are taken."""
    if executor is None:
        yield from map(function, tasks)
        return
    pending: deque[Future[Result]] = deque()
    for task in tasks:
        pending.append(executor.submit(function, task))
        if len(pending) >= 4 * workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def collect_rarely() -> None:
    """For a process of our own. Batches are many small objects without cycles, which the collector scans in vain."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # Nor need it look at every module on the way out.


def _start_worker() -> None:
    """A worker that outlived a killed parent would go on writing files that nobody owns."""
    collect_rarely()
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        wait([parent.sentinel])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
