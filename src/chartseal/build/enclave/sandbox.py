"""Run the image's Python with no network, no privilege, and only the paths that it is given.

Each path keeps its name inside, so messages and the registry name real files.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from chartseal.build.enclave.contents import ENVIRONMENT, PYTHON
from chartseal.build.enclave.image import unpack
from chartseal.errors import InputError

Engine = Literal["bwrap", "docker", "podman"]

# In memory, and gone with the sandbox. No mount of the user's can cover it.
SCRATCH = "/run/chartseal"


class Mount(NamedTuple):
    source: Path
    target: Path
    writable: bool = False


class Sandbox(NamedTuple):
    """`image` is the unpacked root for bubblewrap, and otherwise the id by which the engine knows it."""

    engine: Engine
    image: str
    digest: str

    def run(
        self, arguments: Sequence[str], mounts: Sequence[Mount], variables: Mapping[str, str]
    ) -> subprocess.CompletedProcess[bytes]:
        """Runs `python3 ARGUMENTS` and captures its stdout. Values pass in the environment, where `ps` hides them."""
        inside = {"HOME": SCRATCH, "TMPDIR": SCRATCH, "PYTHONPYCACHEPREFIX": f"{SCRATCH}/bytecode"}
        ordered = sorted(mounts, key=lambda mount: (len(mount.target.parts), mount.writable))
        if self.engine == "bwrap":
            command, outside = self._bubblewrap(ordered, ENVIRONMENT | inside), {}
        else:
            command, outside = self._container(ordered, inside, list(variables)), dict(os.environ)
        return subprocess.run(
            [*command, *arguments], env=outside | dict(variables), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )

    def _bubblewrap(self, mounts: Sequence[Mount], settings: Mapping[str, str]) -> list[str]:
        command = [_program("bwrap"), "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        command += ["--hostname", "enclave", "--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
        for mount in mounts:
            command += ["--bind" if mount.writable else "--ro-bind", str(mount.source), str(mount.target)]
        # The image goes on last, and at its own depth, so that a source under /opt neither hides it nor is hidden.
        for path in Path(self.image).glob("*/*"):
            command += ["--ro-bind", str(path), f"/{path.relative_to(self.image)}"]
        for name, value in settings.items():
            command += ["--setenv", name, value]
        return [*command, "--tmpfs", SCRATCH, "--remount-ro", "/", PYTHON]

    def _container(self, mounts: Sequence[Mount], settings: Mapping[str, str], passed: Sequence[str]) -> list[str]:
        command = [_program(self.engine), "run", "--rm", "--pull=never", "--network=none", "--read-only"]
        command += ["--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none", f"--tmpfs={SCRATCH}"]
        if self.engine == "podman":
            command.append("--http-proxy=false")  # It would pass on the host's proxy settings, passwords included.
        rootless = self.engine == "podman" and os.getuid() != 0
        command.append("--userns=keep-id" if rootless else f"--user={os.getuid()}:{os.getgid()}")
        for mount in mounts:
            if ":" in f"{mount.source}{mount.target}":
                raise InputError(f"{mount.target}: {self.engine} cannot mount a path with a colon. Rename it.")
            command.append(f"--volume={mount.source}:{mount.target}:{'rw' if mount.writable else 'ro'}")
        command += [f"--env={setting}" for setting in [*(f"{k}={v}" for k, v in settings.items()), *passed]]
        return [*command, "--entrypoint=python3", self.image]


@contextmanager
def sandbox(image: str, engine: Engine = "bwrap") -> Iterator[Sandbox]:
    """`image` is a folder for bubblewrap, and the name of an image that is already loaded for an engine."""
    program = _program(engine)
    if engine == "bwrap":
        with TemporaryDirectory(prefix="chartseal-image-") as root:
            yield Sandbox(engine, root, unpack(Path(image), Path(root)))
        return
    found = subprocess.run(
        [program, "image", "inspect", "--format={{.Id}}", "--", image], capture_output=True, text=True
    )
    if not (identity := re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})\s*", found.stdout)):
        raise InputError(f"{engine} does not hold the image {image}, or is not running. Load or build it there first.")
    # Run by id, so that the digest in the ledger is of what ran even if the name is moved meanwhile.
    yield Sandbox(engine, identity[1], f"sha256:{identity[1]}")


def _program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise InputError(
        f"{name} is not installed. Install it ({'bubblewrap' if name == 'bwrap' else name}), or see --engine."
    )
