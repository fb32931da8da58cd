import json
import shutil
import socket
import subprocess
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from chartseal.build.enclave.image import build_image, unpack
from chartseal.build.enclave.running import LEDGER_SOCKET, ledger_socket, run_build
from chartseal.build.enclave.sandbox import Mount, sandbox
from chartseal.build.ledger.protocol import Address
from chartseal.build.ledger.server import serving
from chartseal.build.ledger.store import Store, stored_events
from chartseal.build.status import status
from chartseal.errors import InputError, RefusedError
from chartseal.release import Release
from tests.conftest import program
from tests.operations.builds import TIME, sharded
from tests.release.sample import second_opinion, write_trust

LOOPBACK = Address.parse("http://127.0.0.1:0")


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    program("bwrap")
    folder = tmp_path_factory.mktemp("enclave") / "image"
    yield folder, build_image(folder)
    shutil.rmtree(folder)


def test_the_image_is_one_that_other_tools_read(image):
    folder, made = image
    assert json.loads(subprocess.check_output([program("skopeo"), "inspect", f"oci:{folder}"]))["Digest"] == made.digest
    pinned = {part["name"]: part for part in json.loads((folder / "BUILD.json").read_text())["parts"]}
    assert {"python", "system libraries", "chartseal", "pynacl"} <= pinned.keys()
    assert "pytest" not in pinned


def test_a_build_in_the_enclave(cli, shared, image, export, undisturbed, fresh, tmp_path):
    out = tmp_path / "release"
    with serving(Store(tmp_path / "store", fresh / "trust.json"), LOOPBACK) as ledger:
        before = set(tmp_path.iterdir())
        options = ["--workspace", "w", "--out", "release", "--vocabulary", export.vocabulary, "--ledger", ledger]
        cli(
            "enclave",
            "run",
            "--image",
            image[0],
            export.export,
            *options,
            "--workers",
            1,
            "--release-time",
            TIME.isoformat(),
            cwd=tmp_path,
        )
    assert set(tmp_path.iterdir()) - before == {out}
    assert [made.state for made in status(fresh).licences[0].releases] == ["published"]
    assert second_opinion(shared, out, fresh / "trust.json")["problems"] == []
    assert list(Release(out).units()) == list(Release(undisturbed.release).units())
    params = json.loads((out / "ledger/params.json").read_text()).values()
    assert {stage["build"]["image"] for stage in params} == {image[1].digest}
    assert b"".join(stored_events(tmp_path / "store")) == (out / "ledger/events.jsonl").read_bytes()


LOOK_AROUND = """
import http.client, json, os, pathlib, socket, sys
port, ledger, source, elsewhere = sys.argv[1:]
def works(action):
    try:
        action()
    except OSError:
        return False
    return True
connection = http.client.HTTPConnection("localhost")
connection.sock = socket.socket(socket.AF_UNIX)
connection.sock.connect(ledger)
connection.request("POST", "/v1/events", b"")
print(json.dumps({
    "ledger": connection.getresponse().read().decode(),
    "loopback": works(lambda: socket.create_connection(("127.0.0.1", int(port)), 5)),
    "read source": works(pathlib.Path(source).read_text),
    "write source": works(lambda: pathlib.Path(source).write_text("changed")),
    "read elsewhere": works(pathlib.Path(elsewhere).read_text),
    "write elsewhere": works(lambda: pathlib.Path(elsewhere + "2").write_text("new")),
    "variable": os.environ.get("HOST_SECRET"),
}))
"""


def test_from_inside_only_the_ledger_and_the_sources_can_be_reached(image, tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "set")
    (source := tmp_path / "source").write_text("record")
    trust = write_trust(tmp_path)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()),
        serving(Store(tmp_path / "store", trust), LOOPBACK) as ledger,
        ledger_socket(str(ledger)) as mounts,
        sandbox(str(image[0])) as box,
    ):
        arguments = map(str, (listener.getsockname()[1], LEDGER_SOCKET, source, trust))
        seen = json.loads(box.run(["-c", LOOK_AROUND, *arguments], [*mounts, Mount(source, source)], {}).stdout)
    assert "that this ledger trusts" in seen.pop("ledger")
    assert [name for name, worked in seen.items() if worked] == ["read source"]


def test_a_changed_image_does_not_run(image, tmp_path):
    (tmp_path / "blobs/sha256").mkdir(parents=True)
    shutil.copy(image[0] / "index.json", tmp_path)
    (tmp_path / "blobs" / image[1].digest.replace(":", "/")).write_text("{}")
    with pytest.raises(RefusedError, match="differs from its digest"):
        unpack(tmp_path, tmp_path / "root")


def test_a_release_that_does_not_get_out_is_no_predecessor(export, fresh, tmp_path, monkeypatch):
    def build_outside_the_image(arguments, mounts, variables):
        sharded(export, fresh, tmp_path / "release")
        (tmp_path / "release").rename(mounts[0].source / "release")
        return subprocess.CompletedProcess(arguments, 0)

    box = SimpleNamespace(digest="sha256:" + "a" * 64, run=build_outside_the_image)
    monkeypatch.setattr("chartseal.build.enclave.running.sandbox", lambda *_: nullcontext(box))
    with pytest.raises(RefusedError, match="this image's release"):
        run_build("image", export.export, fresh, tmp_path / "release")
    assert [made.state for made in status(fresh).licences[0].releases] == ["abandoned"]
    assert not (tmp_path / "release").exists()


def test_a_model_needs_the_extra_that_runs_it(tmp_path):
    with pytest.raises(InputError, match="--extra audio"):
        build_image(tmp_path / "image", models=["base"])


def test_a_source_that_needs_the_network_is_refused(fresh, tmp_path):
    with pytest.raises(InputError, match="no network"):
        run_build(tmp_path, "https://fhir.invalid/", fresh, tmp_path / "release")


def test_an_engine_is_told_to_confine_the_image_that_it_named(tmp_path, monkeypatch):
    engine = tmp_path / "docker"
    engine.write_text(f'#!/bin/sh\n[ "$1" = image ] && echo sha256:{"a" * 64} || printf "%s\\n" "$@" "$SECRET"\n')
    engine.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with sandbox("chartseal", "docker") as box:
        *told, secret = box.run(["-V"], [Mount(tmp_path, tmp_path)], {"SECRET": "hidden"}).stdout.decode().split()
    assert {"--network=none", "--read-only", "--pull=never", f"--volume={tmp_path}:{tmp_path}:ro"} <= set(told)
    assert (told[-2:], box.digest) == (["a" * 64, "-V"], "sha256:" + "a" * 64)
    assert secret == "hidden" not in "".join(told)
