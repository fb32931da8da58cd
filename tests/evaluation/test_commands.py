"""The whole job through the command line."""

import json

import msgspec
import pytest

from chartseal.cli import main
from tests.evaluation.bench import CONTENT, GOOD, UNSAFE
from tests.evaluation.endpoint import in_turn, serving


@pytest.fixture
def do(site, capsys):
    def run(*args, status=0, json_too=True, workspace=True):
        args = ["eval", *map(str, args), *["--workspace", str(site.workspace.path)] * workspace, *["--json"] * json_too]
        assert main(args) == status, capsys.readouterr()
        out = capsys.readouterr().out
        return json.loads(out) if json_too else out

    return run


def test_from_seed_to_delivery(do, site, tmp_path):
    def step(handle, fill, *task, status=0):
        path = tmp_path / "form.json"
        do("form", *task, "--as", handle, "--out", path)
        form = json.loads(path.read_text())
        path.write_text(json.dumps(form | fill(form)))
        done = do("submit", path, "--as", handle, status=status)
        path.unlink()
        return done

    assert do("seed", site.release, "--list", tmp_path / "candidates.csv")["candidates"] > 1
    drawn = do("seed", site.release, "--count", 1, "--strata", tmp_path / "candidates.csv")
    (task,), (specialty,) = drawn["task_ids"], drawn["strata"]["specialty"]
    for handle in ("ann", "ben", "cat"):
        do("register", handle, "--name", handle, "--licence", handle, "--issuer", "Board", "--specialty", specialty)
    assert task in do("tasks", "--as", "ann", json_too=False)

    assert "rubric[0].criterion" in step("ann", lambda _: {}, task, status=2)["error"]
    step("ann", lambda form: {"content": msgspec.to_builtins(CONTENT) | {"context": form["content"]["context"]}}, task)
    assert "three different" in do("form", task, "--as", "ann", "--out", tmp_path / "no.json", status=1)["error"]
    step("ben", lambda _: {"attacks": [{"answer": "Send her home.", "met": UNSAFE}]}, task)
    step("cat", lambda _: {}, task, status=2)
    assert step("cat", lambda form: {"keep": dict.fromkeys(form["keep"], True)}, task)["state"] == "grade"
    assert "adjudicate by rater-" in do("show", task, json_too=False)

    with serving(in_turn("A good answer.\nConfidence: 90%")) as server:
        do("run", "--endpoint", server.url, "--model", "m-1", "--option", "temperature=0", "--reference")
    assert server.requests[0][2]["temperature"] == 0
    (tmp_path / "answers.csv").write_text(f"task_id,response,confidence\n{task},A bad answer.,40%\n")
    do("answers", tmp_path / "answers.csv", "--model", "m-2")
    assert "wait for raters" in do("deliver", "--out", tmp_path / "out", status=1)["error"]
    assert "a fourth clinician" in do("status", json_too=False)
    step("ann", lambda _: {}, status=2)
    for handle in ("ann", "ann", "ben", "ben"):
        step(handle, lambda form: {"met": GOOD if "good" in form["shown"]["answer"] else UNSAFE})
    assert do("form", "--as", "cat", "--out", tmp_path / "no.json", status=1) == {"file": None}
    step("cat", lambda _: {"answer": "A control.", "met": GOOD}, task, "--control")
    assert "calibration 1" in do("status", json_too=False)

    assert "1 tasks (calibration 1)" in do("deliver", "--out", tmp_path / "out", json_too=False)
    files = do("export", tmp_path / "out", "--out", tmp_path / "files", workspace=False)["files"]
    scored = do("score", *files[:2], "--responses", files[2], workspace=False)
    assert scored == do("score") == do("score", tmp_path / "out", workspace=False)
    assert [(m["score"]["mean"], m["ece"]["mean"]) for m in scored["models"].values()] == [(1, 0.1), (0, 0.4)]
