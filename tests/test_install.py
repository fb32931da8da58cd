"""The wheel, run outside the checkout with nothing but the dependencies that it declares."""

import json
import os
import socket
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.conftest import library

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    builder = library("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    with zipfile.ZipFile(next(builder.build(directory=str(tmp_path_factory.mktemp("dist"))))) as archive:
        yield archive


def needed(distribution, extra=""):
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
            found = metadata.distribution(requirement.name)
            yield found
            for each in ("", *requirement.extras):
                yield from needed(found, each)


@pytest.fixture(scope="module")
def base(wheel, tmp_path_factory):
    """Runs a command in a base install: the unpacked wheel, links to its dependencies, and no site-packages."""
    site = tmp_path_factory.mktemp("site")
    wheel.extractall(site)
    (installed,) = metadata.distributions(path=[str(site)])
    for distribution in {each.name: each for each in needed(installed)}.values():
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))

    def run(*args, cwd, status=0):
        command = [sys.executable, "-S", "-m", "chartseal", *map(str, args), "--json"]
        environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": ""}
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    return run


def test_the_wheel_holds_every_file_of_the_package(wheel):
    source = ROOT / "src"
    files = {path for path in (source / "chartseal").rglob("*") if path.is_file() and "__pycache__" not in path.parts}
    assert {source / name for name in wheel.namelist() if ".dist-info/" not in name} == files


def test_the_base_dependencies_suffice_for_the_main_job(base, hospital, tmp_path):
    base("init", "w", "--controller", "Test Hospital", "--jurisdiction", "US", cwd=tmp_path)
    options = ("--workspace", "w", "--vocabulary", hospital.vocabulary, "--workers", 1)
    base("build", hospital.export, *options, "--out", "release", cwd=tmp_path)
    assert base("verify", "release", "--trust", "w/trust.json", "--workers", 1, cwd=tmp_path)["ok"]
    (tmp_path / "note.txt").write_text("Mrs. Tennant was seen today.")
    base("scrub", "note.txt", "--out", "clean.txt", cwd=tmp_path)
    assert "Tennant" not in (tmp_path / "clean.txt").read_text()


@pytest.mark.parametrize(
    ("extra", "command"),
    [
        ("audio", "scrub empty.wav --out out.flac"),
        ("audio", "enclave build --out image --extra audio"),
        ("imaging", "scrub empty.dcm --out out.dcm"),
        ("web", "serve --workspace w"),
        ("cluster", "build {export} --workspace w --out out --cluster tcp://{address}"),
        ("postgres", "build postgresql://{address}/cdm --workspace w --out out"),
        ("postgres", "corpus refresh postgresql://{address}/events --workspace w --owner Ada"),
    ],
)
def test_a_missing_extra_names_its_install_command(base, workspace, hospital, tmp_path, extra, command):
    for name in ("empty.wav", "empty.dcm"):
        (tmp_path / name).write_bytes(b"\0")
    with socket.create_server(("127.0.0.1", 0)) as unanswered:
        address = "{}:{}".format(*unanswered.getsockname())
        words = [word.format(export=hospital.export, address=address) for word in command.split()]
        assert base(*words, cwd=tmp_path, status=2)["error"].endswith(f'-m pip install "chartseal[{extra}]"')
