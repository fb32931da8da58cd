"""Each job on the generated hospital, with the same calls that a hospital makes."""

from pathlib import Path

import msgspec
from msgspec import Struct

from chartseal import atomic
from chartseal.build.audit import Scored, audit_sample, audit_score
from chartseal.build.marks import read_marked
from chartseal.build.pipeline import build
from chartseal.build.summary import BuildSummary
from chartseal.corpus import Evaluation
from chartseal.demo import codes, fhir, hl7, hospital, media
from chartseal.demo.corpus import demo_corpus
from chartseal.demo.evaluation import Evaluated, evaluate
from chartseal.demo.notes import Note, note
from chartseal.errors import InputError
from chartseal.release import Release
from chartseal.verify import Verdict, verify
from chartseal.workspace import Workspace
from chartseal.workspace.people import record_ref
from chartseal.workspace.releases import split_refs

PATIENTS = 240
SENT_AS_HL7 = 40


class Example(Struct, frozen=True):
    before: str
    after: str


class Tour(Struct, frozen=True):
    folder: Path
    audits: list[Scored]
    build: BuildSummary
    verdict: Verdict
    example: Example | None
    corpus: Evaluation
    evaluation: Evaluated
    image: str
    speech: str


def demo(folder: str | Path) -> Tour:
    folder = Path(folder)
    if atomic.is_taken(folder):
        raise InputError(f"{folder} is not empty. Delete it, or name another folder: `chartseal demo DIR`.")
    patients = list(hospital.patients(PATIENTS))
    notes = {visit.id: note(patient, visit) for patient in patients for visit in patient.visits}
    export, vocabulary, release = folder / "fhir", folder / "vocabulary", folder / "release"
    sources = [export, folder / "hl7v2" / "feed.hl7"]
    fhir.write_export(export, patients[:-SENT_AS_HL7])
    hl7.write_feed(sources[1], patients[-SENT_AS_HL7:])
    codes.write_vocabulary(vocabulary)
    workspace = Workspace.create(folder / "workspace", "Demo Hospital", hospital.JURISDICTION, "DEMO-1", synthetic=True)

    sample = audit_sample(sources, workspace).file
    audits = audit_score(_mark(sample, notes), workspace)
    summary = build(sources, workspace, release, vocabulary=vocabulary)
    verdict = verify(release, workspace.trust, workers=1)
    example, corpus = _example(workspace, release, notes), demo_corpus(workspace, folder)
    evaluation = evaluate(workspace, release, vocabulary, folder / "delivery")
    image, speech = (show(folder / "media", patients[0]) for show in (media.show_image, media.show_speech))
    return Tour(folder, audits, summary, verdict, example, corpus, evaluation, image, speech)


def _mark(sample: Path, notes: dict[str, Note]) -> Path:
    """In a hospital, people do this."""
    marks = {each.text.rstrip(): each.marks for each in notes.values()}
    rows = [
        {
            "id": drawn.id,
            "text": drawn.text,
            "spans": [{"start": s, "end": e, "label": label} for s, e, label in marks[drawn.text.rstrip()]],
        }
        for drawn in read_marked(sample)
    ]
    marked = sample.with_name("marked.jsonl")
    marked.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    return marked


def _example(workspace: Workspace, path: Path, notes: dict[str, Note]) -> Example | None:
    """Only the vault can pair a unit with its source."""
    with workspace.registry() as db:
        units = {
            ref: unit_id
            for unit_id, refs in db.execute("SELECT unit_id, records FROM units")
            for ref in split_refs(refs)
        }
    release = Release(path)
    for visit_id, before in notes.items():
        unit_id = units.get(record_ref(workspace.keys, f"Encounter/{visit_id}"))
        if unit_id and "daughter" in before.text and release.unit(unit_id).files:
            return Example(before.text, release.read(f"units/{unit_id}.txt").decode())
    return None
