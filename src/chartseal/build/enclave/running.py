"""A build inside the enclave. Two things come out: a release that verifies, and signed events for the ledger."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

import msgspec
from filelock import FileLock, Timeout

from chartseal.build import intake, publish
from chartseal.build.enclave.sandbox import Engine, Mount, sandbox
from chartseal.build.ledger.client import Endpoint
from chartseal.build.ledger.protocol import Address
from chartseal.build.ledger.server import serving
from chartseal.build.params import IMAGE_VARIABLE
from chartseal.build.summary import BuildSummary
from chartseal.errors import ChartsealError, InputError, RefusedError, UnfinishedError
from chartseal.release import Release, layout
from chartseal.sources.readers import is_url
from chartseal.verify import verify
from chartseal.workspace import Workspace, releases
from chartseal.workspace.keys import PASSPHRASE_VARIABLE

LEDGER_SOCKET = Path("/run/chartseal-ledger.sock")


def run_build(
    image: str | Path,
    sources: intake.Sources,
    workspace: Workspace | str | Path,
    out: str | Path,
    *,
    engine: Engine = "bwrap",
    vocabulary: str | Path | None = None,
    workers: int | None = 1,
    draft: bool = False,
    strict: bool = False,
    release_time: datetime | None = None,
    ledger: str | None = None,
    pack_above: int = layout.PACK_ABOVE,
) -> BuildSummary:
    """Like `build`. The sources, vocabulary and policy are read-only inside, and only the vault can be written."""
    workspace, out = Workspace.of(workspace), _place(out)
    if any(map(is_url, intake.listed(sources))):
        raise InputError("The enclave has no network, so a source must be a file or a folder. Export it first.")
    paths = [_place(source) for source in intake.listed(sources)]
    publish.check_destination(out, paths)
    if out.is_relative_to(workspace.vault.resolve()):
        raise InputError(f"{out} lies inside the vault. Choose another folder.")
    policy = workspace.policy
    named = [policy.risk.expert_opinion, policy.notes.model, *policy.risk.postcode_tables, vocabulary]
    if Path(policy.speech.model).is_absolute():  # Otherwise it is the name of a model in the image.
        named.append(policy.speech.model)
    readable = [*paths, workspace.policy_file, workspace.trust_file, *filter(None, named)]
    (workspace.path / "revocations").mkdir(exist_ok=True)
    mounts = [_mount(path) for path in readable]
    mounts += [_mount(path, writable=True) for path in (workspace.vault, workspace.path / "revocations")]
    options = {
        "workspace": _place(workspace.path),
        "policy": _place(workspace.policy_file),
        "out": out,
        "vocabulary": vocabulary and _place(vocabulary),
        "workers": workers,
        "pack-above": pack_above,
        "release-time": release_time and release_time.isoformat(),
        "ledger": ledger and f"unix:{LEDGER_SOCKET}",
    }
    arguments = ["-m", "chartseal", "build", "--json", *map(str, paths), *["--draft"] * draft, *["--strict"] * strict]
    arguments += [f"--{name}={value}" for name, value in options.items() if value is not None]

    with sandbox(str(image), engine) as box, _outbox(out) as outbox, ledger_socket(ledger) as socket:
        variables = {IMAGE_VARIABLE: box.digest, PASSPHRASE_VARIABLE: workspace.passphrase or ""}
        done = box.run(arguments, [Mount(outbox, out.parent, writable=True), *mounts, *socket], variables)
        if done.returncode:
            raise _failure(done)
        _let_out(outbox / out.name, out, workspace, box.digest, workers)
    return msgspec.json.decode(done.stdout, type=BuildSummary, dec_hook=lambda kind, value: kind(value))


@contextmanager
def ledger_socket(address: str | None) -> Iterator[list[Mount]]:
    """The enclave's one socket. Behind it, this process passes batches of events to the endpoint, and nothing else."""
    if address is None:
        yield []
        return
    with TemporaryDirectory(prefix="chartseal-") as folder:
        socket = Path(folder, "ledger.sock")
        with serving(Endpoint(address), Address(socket)):
            yield [Mount(socket, LEDGER_SOCKET)]


def _let_out(made: Path, out: Path, workspace: Workspace, image: str, workers: int | None) -> None:
    """If it never gets out, the next release must not name it as its predecessor."""
    with workspace.exclusive():
        with workspace.registry() as db:
            releases.hold_back(db, out, Release(made).digest(layout.MANIFEST))
        try:
            verdict = verify(made, workspace.trust, workers=workers)
            if not verdict.intact or image.encode() not in Release(made).read(layout.PARAMS):
                raise RefusedError(f"What the enclave made does not verify as this image's release.\n{verdict.text()}")
            publish.move_into_place(made, out)
        finally:
            with workspace.registry() as db:
                releases.settle(db)


def _failure(done: CompletedProcess[bytes]) -> ChartsealError:
    try:
        message = msgspec.json.decode(done.stdout)["error"]
    except (msgspec.DecodeError, KeyError, TypeError):
        return UnfinishedError(f"The enclave could not start, or was killed (status {done.returncode}). Run again.")
    return (RefusedError if done.returncode == 1 else InputError)(f"Nothing came out of the enclave. {message}")


@contextmanager
def _outbox(out: Path) -> Iterator[Path]:
    """Stands in for the release's parent folder, so that the enclave sees no other file there and can leave none."""
    outbox = out.with_name(f".{out.name}.enclave")
    outbox.mkdir(0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(outbox / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another enclave is building {out}. Wait for it, or choose another folder.") from None
    with lock:
        try:
            shutil.rmtree(outbox / "out", ignore_errors=True)
            (outbox / "out").mkdir()
            yield outbox / "out"
        finally:
            shutil.rmtree(outbox, ignore_errors=True)


def _place(path: str | Path) -> Path:
    """Where a path lies inside. A link keeps its own name, as that may tell its format."""
    path = Path(path).absolute()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _mount(path: str | Path, writable: bool = False) -> Mount:
    if not Path(path).exists():
        raise InputError(f"{path}: no such file or folder.")
    return Mount(Path(path).resolve(), _place(path), writable)
