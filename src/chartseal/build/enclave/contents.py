"""What goes into the image: this interpreter, this package with its models, and only what they need.

Nothing is downloaded and no root is needed. The image has no shell and no package manager.
"""

import importlib.metadata
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import chartseal
from chartseal.errors import InputError, missing_extra

HOME = "opt/chartseal"
PYTHON = f"/{HOME}/bin/python3"
ENVIRONMENT = {
    "PYTHONHOME": f"/{HOME}",
    "PYTHONPATH": f"/{HOME}/packages",
    "LD_LIBRARY_PATH": f"/{HOME}/lib",
    "PATH": f"/{HOME}/bin",
    "PYTHONUTF8": "1",
    "PYTHONSAFEPATH": "1",
}

_UNUSED = {"site-packages", "dist-packages", "test", "idlelib", "tkinter", "turtledemo", "ensurepip", "lib2to3"}
# Records of the installer, which hold this machine's paths.
_INSTALLER_FILES = {"RECORD", "direct_url.json", "INSTALLER", "REQUESTED", "uv_cache.json", "uv_build.json"}
_SHARED_OBJECT = re.compile(r"\.so(\.\d+)*$")
_LOADED = re.compile(r"^\t(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)


class Part(NamedTuple):
    """`files` maps each path in the image to the file that it is copied from."""

    name: str
    version: str
    files: dict[str, Path]


def gather(extras: Sequence[str], models: Sequence[str]) -> list[Part]:
    if sys.platform != "linux":
        raise InputError("The image is made from a Linux installation. Elsewhere, use the Containerfile.")
    if models and {"audio", "all"}.isdisjoint(extras):
        raise InputError("A speech model is of use only with --extra audio. Add that.")
    parts = [_interpreter(), *_distributions(extras), *map(_model, models)]
    if len({part.name for part in parts}) < len(parts):
        raise InputError("Two models have the same name. Rename one of their folders.")
    return [_system_libraries(parts), *parts]


def _interpreter() -> Part:
    library = Path(sysconfig.get_path("stdlib"))
    files = {
        f"{HOME}/{sys.platlibdir}/{library.name}/{path.relative_to(library)}": path
        for top in library.iterdir()
        if top.name not in _UNUSED and not top.name.startswith(("config-", "sitecustomize"))
        for path in _files_under(top)
        if not path.name.startswith(("_tkinter", "readline", "_test", "_gdbm", "_dbm", "_curses"))
    }
    return Part("python", sys.version.split()[0], {PYTHON[1:]: Path(sys.executable).resolve(), **files})


def _distributions(extras: Sequence[str]) -> list[Part]:
    offered = importlib.metadata.metadata("chartseal").get_all("Provides-Extra") or []
    if not set(extras) <= set(offered):
        raise InputError(f"An extra is one of: {', '.join(offered)}.")
    pending, seen = [("chartseal", extra) for extra in ["", *extras]], set[tuple[str, str]]()
    while pending:
        name, extra = wanted = pending.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        try:
            requirements = map(Requirement, importlib.metadata.requires(name) or [])
        except importlib.metadata.PackageNotFoundError:
            raise missing_extra(",".join(extras), name) from None
        for needed in requirements:
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                pending += [(canonicalize_name(needed.name), part) for part in ["", *needed.extras]]
    return [_distribution(name) for name in sorted({name for name, _ in seen})]


def _distribution(name: str) -> Part:
    installed = importlib.metadata.distribution(name)
    files = {
        f"{HOME}/packages/{file}": Path(str(file.locate()))
        for file in installed.files or []
        if file.parts[0] != ".." and file.suffix not in (".pyc", ".pth") and file.name not in _INSTALLER_FILES
    }
    if name == "chartseal":  # An editable install lists none of its sources.
        package = Path(chartseal.__file__).parent
        files |= {f"{HOME}/packages/chartseal/{path.relative_to(package)}": path for path in _files_under(package)}
    if not files:
        raise InputError(f"{name} does not list its files. Install chartseal with pip, in a virtual environment.")
    return Part(name, installed.version, files)


def _model(given: str) -> Part:
    """In the form that runs, since the enclave could keep a conversion only in memory, and only for one build."""
    from chartseal.sources.audio.models import locate

    folder, name = locate(given), Path(given).resolve().name if Path(given).is_dir() else given
    files = {f"{HOME}/models/{name}/{path.relative_to(folder)}": path for path in _files_under(folder)}
    return Part(f"model {name}", "", files)


def _system_libraries(parts: Iterable[Part]) -> Part:
    """What the loader finds for each binary, beyond the image's own files. The loader itself keeps its path."""
    own = {path for part in parts for path in part.files.values()}
    binaries = {Path(sys.executable).resolve(), *(path.resolve() for path in own if _SHARED_OBJECT.search(path.name))}
    report = subprocess.run(["ldd", *sorted(binaries)], capture_output=True, text=True).stdout
    files: dict[str, Path] = {}
    for name, found in _LOADED.findall(report):
        if Path(found).resolve() not in binaries:
            fixed = name if name.startswith("/") else "" if name else found
            files.setdefault(fixed[1:] or f"{HOME}/lib/{name}", Path(found))
    return Part("system libraries", "", files)


def _files_under(top: Path) -> list[Path]:
    return [path for path in [top, *top.rglob("*")] if path.is_file() and "__pycache__" not in path.parts]
