"""Nothing calls home. strace sees native libraries and child processes too, and the namespace has loopback only."""

import os
import re
import subprocess
import sys

import pytest

from tests.conftest import program
from tests.media.conftest import speech_model  # noqa: F401

_CALLS = "connect,sendto,sendmsg,sendmmsg,openat"
_PLACES = ("PATH", "PYTHONPATH", "HOME", "HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME")
# The C library reads one of these files, or asks systemd, before it resolves any name.
_REACHING_OUT = re.compile(r'sa_family=AF_INET|"/etc/(hosts|resolv\.conf)"|systemd/resolve')


@pytest.fixture
def attempts(tmp_path):
    """Run Python with these arguments, and list its attempts to connect or to resolve a name."""

    def run(*args):
        isolated = [program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        traced = [program("strace"), "-f", "--seccomp-bpf", "-qq", "-e", f"trace={_CALLS}", "-o", tmp_path / "calls"]
        # Libraries hold their telemetry back for variables such as CI, which a hospital's machine does not have.
        plain = {name: os.environ[name] for name in _PLACES if name in os.environ}
        command = [*isolated, *traced, sys.executable, *args]
        done = subprocess.run(command, env=plain, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return list(filter(_REACHING_OUT.search, (tmp_path / "calls").read_text(errors="replace").splitlines()))

    return run


@pytest.mark.parametrize(
    "attempt",
    ["own = create_server(('127.0.0.1', 0)); socket().connect(own.getsockname())", "gethostbyname('localhost')"],
)
def test_an_attempt_by_a_child_process_would_be_seen(attempts, attempt):
    child = [sys.executable, "-c", f"from socket import *; assert len(if_nameindex()) == 1; {attempt}"]
    assert attempts("-c", f"import subprocess; subprocess.run({child}, check=True)")


def test_the_demo(attempts):
    assert attempts("-m", "chartseal", "demo") == []


def test_build_and_verify(attempts, hospital, workspace):
    options = ["--workspace", workspace.path, "--vocabulary", hospital.vocabulary, "--workers", "2"]
    assert attempts("-m", "chartseal", "build", hospital.export, *options, "--out", "release") == []
    assert attempts("-m", "chartseal", "verify", "release", "--trust", workspace.path / "trust.json") == []


def test_scrub(attempts, tmp_path):
    (tmp_path / "notes.csv").write_text("id,text\n1,Write to odalys@example.org or see https://example.org/quill\n")
    assert attempts("-m", "chartseal", "scrub", "notes.csv", "--out", "clean.parquet", "--method", "replace") == []


def test_scrub_an_image_and_a_recording(attempts, hospital, tmp_path, speech_model):  # noqa: F811
    from chartseal.demo.media import speak, ultrasound

    program("espeak-ng")
    ultrasound(hospital.patients[0]).save_as(tmp_path / "in.dcm", enforce_file_format=True)
    speak("Good morning, Mrs Baker.", tmp_path / "in.wav")
    assert attempts("-m", "chartseal", "scrub", "in.dcm", "--out", "out.dcm") == []
    assert attempts("-m", "chartseal", "scrub", "in.wav", "--out", "out.flac", "--model", "base") == []
