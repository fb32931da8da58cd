"""Nothing calls home. strace sees native libraries and child processes too, and the namespace has loopback only."""

import os
import re
import subprocess
import sys

import pytest

from tests.conftest import program

_CALLS = "connect,sendto,sendmsg,sendmmsg,openat"
# The C library reads one of these files, or asks systemd, before it resolves any name.
_REACHING_OUT = re.compile(r'sa_family=AF_INET|"/etc/(hosts|resolv\.conf)"|systemd/resolve')


@pytest.fixture
def attempts(tmp_path):
    """Run Python with these arguments, and list its attempts to connect or to resolve a name."""

    def run(*args):
        isolated = [program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        traced = [program("strace"), "-f", "--seccomp-bpf", "-qq", "-e", f"trace={_CALLS}", "-o", tmp_path / "calls"]
        # Libraries hold their telemetry back for variables such as CI, which a hospital's machine does not have.
        plain = {name: os.environ[name] for name in ("PATH", "HOME", "PYTHONPATH") if name in os.environ}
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
