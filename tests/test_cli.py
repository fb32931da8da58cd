"""What every verb shares."""

import json
import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(("words", "listed"), [((), "check a release"), (("corpus",), "refresh")])
def test_with_no_verb_or_action_they_are_listed(cli, words, listed):
    shown = cli(*words, status=2).stderr
    assert listed in shown and "show this help" in shown


def test_bad_usage_is_json_too(cli):
    assert "--trust" in json.loads(cli("verify", "release", "--json", status=2).stdout)["error"]


def test_a_reader_that_stops_early_is_no_error(workspace):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as closed:
        command = [sys.executable, "-m", "chartseal", "status", "--workspace", workspace.path]
        done = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")
