import json
import random
from types import SimpleNamespace

import numpy as np
import pytest

from chartseal.errors import InputError, RefusedError
from chartseal.text.tagger import Tagger
from chartseal.text.tagger.adapt import adapt
from chartseal.workspace import Workspace
from chartseal.workspace.notes import note_ref

OPENINGS = ["Slept well.", "Wound is dry.", "Tolerating diet.", "Afebrile overnight.", "Walking with a frame."]
COLOURS = ["amber", "violet", "silver", "crimson", "green", "yellow", "purple", "grey"]
THINGS = ["kettle", "ladder", "pencil", "window", "basket", "candle", "bucket", "pillow", "button", "carpet"]


def site_note(seed, things=THINGS[:7]):
    """This hospital gives patients two-word aliases, and calls its hoist Gertrude."""
    rng = random.Random(seed)
    alias, name = f"{rng.choice(COLOURS)} {rng.choice(things)}", rng.choice(["Okafor", "Lindqvist", "Tran"])
    text = f"{rng.choice(OPENINGS)} Board shows {alias} today. Lifted with Gertrude for {seed} min. Seen by Dr. {name}."
    spans = [
        {"start": text.index(value), "end": text.index(value) + len(value), "label": label}
        for value, label in ((alias, "ID"), (name, "NAME"))
    ]
    return {"id": seed, "text": text, "lang": "en", "spans": spans}


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def values(tagger, text, language="en"):
    return [text[start:end] for start, end, *_ in tagger.find([text], [language])[0]]


def marked(text, spans):
    return SimpleNamespace(text=text, lang="en", spans=spans)


@pytest.fixture(scope="module")
def trained(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    cli("init", folder / "w", "--controller", "Test Hospital", "--jurisdiction", "US")
    rows = [*map(site_note, range(40)), {"id": "unmarked", "text": "Nobody has read this one."}]
    done = cli(
        "train", write(folder / "marked.jsonl", rows), "--out", folder / "model", "--workspace", folder / "w", "--json"
    )
    return SimpleNamespace(folder=folder, facts=json.loads(done.stdout), output=done.stdout + done.stderr)


def test_it_learns_the_hospitals_habits_for_values_it_never_saw(trained):
    note = site_note(99, THINGS[7:])
    expected = [note["text"][span["start"] : span["end"]] for span in note["spans"]]
    before = values(Tagger.bundled(), note["text"])
    assert "Gertrude" in before and expected[0] not in before
    assert values(Tagger.load(trained.folder / "model"), note["text"]) == expected
    assert trained.facts["before"]["recall"] < 0.7 < 0.9 < trained.facts["after"]["recall"]
    assert (trained.facts["notes"], trained.facts["unmarked_notes"], trained.facts["spans"]) == (40, 1, 80)


def test_it_keeps_kinds_and_languages_that_the_notes_lack(trained):
    tagger = Tagger.load(trained.folder / "model")
    assert values(tagger, "A 67-year-old plumber from Duluth, seen 3/14/2021.") == [
        "67",
        "plumber",
        "Duluth",
        "3/14/2021",
    ]
    assert values(tagger, "Frau Hinterhuber wohnt in Passau.", "de") == ["Hinterhuber", "Passau"]


def test_the_model_is_treated_as_identified_data(trained):
    model = trained.folder / "model"
    assert Tagger.load(model).adapted and not Tagger.bundled().adapted
    assert Tagger.load(model).identity == trained.facts["identity"] != Tagger.bundled().identity
    assert not any(path.stat().st_mode & 0o077 for path in (model, *model.iterdir()))
    assert "Okafor" not in trained.output


def test_its_notes_can_no_longer_serve_in_an_audit(trained):
    tagger, workspace = Tagger.load(trained.folder / "model"), Workspace(trained.folder / "w")
    assert tagger.learned_from(site_note(3)["text"].replace(". ", ".\r\n"))
    assert not tagger.learned_from("Nobody has read this one.")
    with workspace.registry() as db:
        barred = {ref for (ref,) in db.execute("SELECT ref FROM audit_notes")}
    assert barred == {note_ref(workspace.keys, site_note(seed)["text"]) for seed in range(40)}


def test_scrub_takes_the_folder(cli, trained):
    source = write(trained.folder / "in.jsonl", [{"id": "1", "text": site_note(77)["text"]}])
    cli("scrub", source, "--out", trained.folder / "out.jsonl", "--model", trained.folder / "model")
    assert (
        "Board shows [ID] today. Lifted with Gertrude" in json.loads((trained.folder / "out.jsonl").read_text())["text"]
    )


def test_an_existing_model_is_never_overwritten(cli, trained):
    done = cli("train", trained.folder / "marked.jsonl", "--out", trained.folder / "model", status=2)
    assert "exists already" in done.stderr


@pytest.mark.parametrize(
    ("notes", "message"),
    [
        ([], "at least 10 notes"),
        ([marked("Seen by Dr. Vu", [(12, 14, "NAME")])] * 50, "There are 1 different"),
        ([marked("", [(12, 14, "NAME")])], "Note 1 has a span outside"),
        ([marked("x" * 30_000_001, [])], "over 30,000,000 characters"),
    ],
)
def test_unusable_notes_are_refused_and_nothing_is_written(tmp_path, notes, message):
    with pytest.raises(InputError, match=message):
        adapt(notes, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_model_that_forgot_is_not_written(tmp_path, monkeypatch):
    def forgetful(base, notes, rehearsed):
        return lambda reading: reading.logits + 4 * (np.arange(reading.logits.shape[1]) == 0)

    monkeypatch.setattr("chartseal.text.tagger.adapt.teach", forgetful)
    notes = [marked(f"Day {day}: seen by Dr. Vu", [(20, 22, "NAME")]) for day in range(10, 40)]
    with pytest.raises(RefusedError, match="nothing was written"):
        adapt(notes, tmp_path / "model")
    assert not list(tmp_path.iterdir())
