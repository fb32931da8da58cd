"""Every example in the manual is typed as it stands, and prints what the page shows."""

import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import msgspec
import pytest

from chartseal import Release, Workspace, build_release
from chartseal.cli import main
from chartseal.corpus.settings import Settings
from chartseal.demo.corpus import click_stream
from chartseal.evaluation import clinicians, life, overview
from chartseal.evaluation.store import Store
from chartseal.tables import write_table
from chartseal.workspace.policy import Policy
from tests.conftest import program
from tests.corpus.conftest import toy_model  # noqa: F401
from tests.evaluation import bench
from tests.evaluation.endpoint import in_turn, serving
from tests.manual.pages import NOT_TYPED, PAGES, blocks, examples, follow
from tests.text.tagger.test_train import site_note, write


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


@pytest.fixture
def beside_shared(shared, tmp_path):
    (tmp_path / "shared").symlink_to(shared)


@pytest.fixture(scope="module")
def built(hospital, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    shutil.copytree(hospital.export, folder / "export")
    shutil.copytree(hospital.vocabulary, folder / "athena")
    workspace = Workspace.create(folder / "w", "Test Hospital", "US")
    build_release(folder / "export", workspace, folder / "release", vocabulary=folder / "athena")
    shutil.copy(workspace.trust_file, folder)
    return folder


@pytest.fixture
def released(built):
    """`export`, `athena`, `w`, `release` and `trust.json`, as after the README's main job."""
    shutil.copytree(built, ".", dirs_exist_ok=True)


def test_every_page_with_an_example_is_followed_here():
    followed = set(re.findall(r'follow\(\s*"([\w-]+)"', Path(__file__).read_text()))
    typed = {page for page in PAGES for language, code, _ in examples(page) if not NOT_TYPED.search(code)}
    assert typed <= followed


def test_the_readme(hospital):
    follow("README", {"fhir-export": hospital.export, "athena": hospital.vocabulary})


def test_a_data_engineers_first_release(hospital):
    shutil.copytree(hospital.export, "fhir")
    shutil.copytree(hospital.vocabulary, "vocabulary")
    follow("first-release")


def test_later_releases(released):
    Path("w/other.toml").write_text(Path("w/policy.toml").read_text().replace('"DLA-1"', '"DLA-2"'))
    follow("operations")


def test_a_recipient_checks_and_reads_a_release(released):
    for name in ("jq", "ssh-keygen"):
        program(name)
    follow("verify", {"UNIT_ID": next(Release("release").units()).unit_id})
    shutil.rmtree("release")
    assert main(shlex.split("build export --workspace w --out release --pack-above 1 --workers 1")) == 0
    follow("release-format")
    assert len(list(Path("loose").rglob("*.json"))) == Release("release").manifest.unit_count


def test_a_withdrawal_reaches_the_recipient(released, hospital):
    first, second, third = (patient.visits[0].id for patient in hospital.patients[2:5])
    Path("ids.txt").write_text(hospital.patients[5].mrn)
    Path("records.txt").write_text(f"Encounter/{third}")
    follow(
        "withdrawal",
        {"Encounter/42": f"Encounter/{first}", "Observation/7": f"Observation/{second}"},
        {"chartseal purge": lambda: shutil.copytree("w/revocations", ".", dirs_exist_ok=True)},
    )


def test_clinicians_evaluate_a_model(released, beside_shared):
    Path("w").rename("W")
    Path("release").rename("RELEASE")
    rows = "".join(f"{name},{name},{name},Board,general\n" for name in ("ann", "ben", "cat"))
    Path("clinicians.csv").write_text("handle,name,licence,issuer,specialties\n" + rows)
    store, stand_ins = Store(Workspace("W")), {"200": 2}

    def write_a_task():
        choose_a_task()
        bench.adjudicated(store, life.view(store, stand_ins["TASK"]).task)

    def fill_in_a_form():
        form = json.loads(Path("form.json").read_text())
        Path("form.json").write_text(json.dumps(form | {"content": msgspec.to_builtins(bench.CONTENT)}))

    def choose_a_task():
        row = overview.listing(store, "author")[0]
        clinicians.register(store, bench.clinician("ann", licence="ann", issuer="Board", specialties=(row.specialty,)))
        stand_ins["TASK"] = row.task_id

    def start_again():
        life.drop(store, stand_ins["TASK"], None, 1, "An example.")
        Path("DELIVERY").rename("first")

    with serving(in_turn("A good answer.\nConfidence: 90%")) as server:
        stand_ins["http://127.0.0.1:8080/v1"] = server.url
        meanwhile = {
            "chartseal eval run": write_a_task,
            "chartseal eval status": lambda: [bench.grade_all(store, name) for name in ("ann", "ben")],
            "chartseal eval tasks": choose_a_task,
            "chartseal eval submit": fill_in_a_form,
            "from chartseal": start_again,
        }
        follow("evaluation", stand_ins, meanwhile)
    for name, (_, row) in zip(("tasks", "judgements"), blocks("scores", "json"), strict=True):
        write(Path(f"{name}.jsonl"), [json.loads(row)])
    follow("scores", {"TASKS": "tasks", "JUDGEMENTS": "judgements"})


def test_accounts():
    Workspace.create("W", "Test Hospital", "US")
    follow("web")


def test_a_corpus(beside_shared, toy_model):  # noqa: F811
    Workspace.create("W", "Test Hospital", "US")
    write_table(Path("events.csv"), click_stream(1000, 200).drop_columns("tenant_id"))
    follow("corpus")
    follow("corpus-exports", {"VERSION": "latest", "Xenova/all-MiniLM-L6-v2": toy_model})
    follow("corpus-operations")


def test_generalising(beside_shared):
    Path("hierarchies").mkdir()
    Path("hierarchies/age.csv").write_text(blocks("generalise", "")[0][1])
    Path("hierarchies/sex.csv").write_text("f;*\nm;*\n")
    rows = "".join(f"{n},{39 + n % 2},{'fm'[n % 2]},d{n % 3}\n" for n in range(30))
    Path("visits.csv").write_text("patient_id,age,sex,diagnosis\n" + rows)
    follow("generalise")


def test_scrubbing():
    write(Path("notes.jsonl"), [site_note(0)])
    follow("scrub")
    follow("text")


def test_adapting_the_recogniser(monkeypatch):
    monkeypatch.setattr("chartseal.text.tagger.lessons._STEPS", 5)
    write(Path("marked.jsonl"), map(site_note, range(20)))
    follow("train")


@pytest.mark.parametrize(("page", "code"), [(page, code) for page in PAGES for _, code in blocks(page, "toml")])
def test_settings_are_accepted(workspace, page, code):
    if page.startswith("corpus"):
        msgspec.convert(tomllib.loads(code), Settings)
    else:
        msgspec.convert(tomllib.loads(workspace.policy_file.read_text()) | tomllib.loads(code), Policy)
