"""Dask distributed as an executor. Tasks carry keys, so they cross a network only under TLS, and never reach a log."""

import asyncio
import pickle
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from chartseal import atomic
from chartseal.build import tools
from chartseal.build.work import code_digest
from chartseal.errors import ChartsealError, InputError, UnfinishedError, needs_extra
from chartseal.network import is_loopback
from chartseal.workspace import Policy

_CONNECT_SECONDS = 15
_WORKER_SECONDS = 120


class _Fit(NamedTuple):
    """What a worker must share with the build. Checked with every task, as workers come and go."""

    code: str
    policy: Policy
    recogniser: str
    marker: Path


@dataclass(frozen=True)
class _Job:
    """Dask logs the arguments of a task that fails, and searches them for futures. This gives it nothing to see."""

    fit: _Fit = field(repr=False)
    call: bytes = field(repr=False)


def check_address(address: str) -> str:
    """The address with its scheme. Anything but loopback needs `tls://`."""
    address = address if "://" in address else f"tcp://{address}"
    try:
        url = urlsplit(address)
        if url.scheme not in ("tcp", "tls") or not url.hostname or not url.port:
            raise ValueError
    except ValueError:
        raise InputError("A cluster's address is tls://HOST:PORT, or tcp://127.0.0.1:PORT on this machine.") from None
    if url.scheme != "tls" and not is_loopback(url.hostname):
        raise InputError(
            f"{address} is not loopback, and keys and identified data would cross the network. "
            "Start the scheduler and its workers with TLS, and give a tls:// address."
        )
    return address


@contextmanager
def connected(address: str, folder: Path, policy: Policy) -> Iterator[tuple[Executor, int]]:
    """Yields an executor and the number of workers. `folder` must lie on storage that they all share."""
    address = check_address(address)
    with needs_extra("cluster"):
        from distributed import Client, Security
    secure = address.startswith("tls://")
    marker = folder / f"cluster-{secrets.token_hex(8)}"
    atomic.write(marker, b"")
    try:
        security: Any = Security(require_encryption=True) if secure else None
        if security and not (security.tls_ca_file and security.tls_client_cert):
            raise InputError(
                "A tls:// cluster needs DASK_DISTRIBUTED__COMM__TLS__CA_FILE, and ..._TLS__CLIENT__CERT and "
                "..._TLS__CLIENT__KEY, or the same settings in Dask's configuration file."
            )
        client = Client(address, security=security, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise UnfinishedError(
            f"The cluster at {address} cannot be reached ({error}). Mend that, and run again."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError:
            raise UnfinishedError(f"The cluster at {address} has no worker. Start some, and run again.") from None
        workers = list(map(check_address, client.nthreads()))
        # Without TLS, a worker that joins later from another machine must get no task.
        hosts = None if secure else sorted({str(urlsplit(worker).hostname) for worker in workers})
        yield _Cluster(client, hosts, _Fit(code_digest(), policy, tools.recogniser(policy), marker)), len(workers)


class _Cluster(Executor):
    def __init__(self, client: Any, hosts: list[str] | None, fit: _Fit) -> None:
        self._client, self._hosts, self._fit = client, hosts, fit

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        outer: Future[Any] = Future()

        def finish(inner: Any) -> None:
            try:
                result = inner.result()
            except (Exception, asyncio.CancelledError) as error:
                result = _lost(error)
            (outer.set_exception if isinstance(result, Exception) else outer.set_result)(result)

        job = _Job(self._fit, pickle.dumps((fn, args, kwargs)))
        try:
            self._client.submit(chartseal_task, job, pure=False, workers=self._hosts).add_done_callback(finish)
        except Exception as error:
            raise _lost(error) from None
        return outer


def _lost(error: BaseException) -> UnfinishedError:
    return UnfinishedError(
        f"The cluster lost its scheduler, or a task killed its workers ({type(error).__name__}). Run again to resume."
    )


def chartseal_task(job: _Job) -> object:
    """Runs on a worker. An error is returned rather than raised, since Dask would log its message."""
    try:
        return _only_thread().submit(_run, job).result()
    except (ChartsealError, OSError) as error:
        return error
    except Exception as error:
        return ChartsealError(
            f"Internal error ({type(error).__name__}) on a worker. Build without --cluster to see where."
        )


def _run(job: _Job) -> object:
    if code_digest() != job.fit.code:
        raise UnfinishedError("A worker has another version of chartseal. Install the same one everywhere.")
    if not job.fit.marker.exists():
        raise UnfinishedError(f"A worker cannot see {job.fit.marker.parent}. Mount the workspace at the same path.")
    if tools.recogniser(job.fit.policy) != job.fit.recogniser:
        raise UnfinishedError("A worker has another recogniser. Install the same model everywhere.")
    function, args, kwargs = pickle.loads(job.call)
    return function(*args, **kwargs)


@cache
def _only_thread() -> ThreadPoolExecutor:
    """A process keeps its vocabulary and recogniser between tasks, and neither may be shared between threads."""
    return ThreadPoolExecutor(1)
