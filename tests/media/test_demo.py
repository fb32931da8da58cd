import socket

import pytest

from chartseal.demo.hospital import patients
from chartseal.demo.media import show_image, show_speech

PATIENT = next(patients(1))


def test_the_demo_shows_an_image_and_speech_offline(tmp_path, speech_model, visit, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a name was looked up"))
    assert "PatientName" in show_image(tmp_path, PATIENT)
    left = show_speech(tmp_path, PATIENT).partition("Left:")[2]
    assert "[NAME]" in left
    assert PATIENT.name.family not in left
