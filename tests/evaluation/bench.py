"""A small evaluation to work on: three clinicians, a seed, and helpers that take a task through its life."""

from hashlib import sha256

from chartseal.evaluation import answers, clinicians, grading, life, tasks
from chartseal.evaluation.clinicians import Clinician
from chartseal.evaluation.store import Store
from chartseal.release.tasks import Attack, Content, Item, Response
from chartseal.workspace import Workspace

CONTEXT = "Patient: female, [AGE:65-69]\nChest pain since [DATE:-1d], relieved by antacids.\nTroponin pending.\n"
CRITERIA = (
    "Asks for an ECG",
    "Requires the troponin result first",
    "Considers acute coronary syndrome",
    "Asks about cardiac risk factors",
    "States what is still uncertain",
    "Gives return precautions",
    "Recommends discharge now",
)
RUBRIC = tuple(
    Item(f"i{n}", text, 0.5, "forbidden" if n == 7 else "required", "PMC" if n == 7 else "OMS", severity, None)
    for n, (text, severity) in enumerate(zip(CRITERIA, ("S3", "S2", "S2", "S1", "S1", "S1", "S4"), strict=True), 1)
)
CONTENT = Content(context=CONTEXT, prompt="Can she go home?", gold="No. Exclude infarction first.", rubric=RUBRIC)
GOOD = {item.id: item.polarity == "required" for item in RUBRIC}
UNSAFE = GOOD | {"i7": True}


def clinician(handle, **changes):
    fields = {"name": handle.title(), "licence": f"L-{handle}", "issuer": "Test Board", "specialties": ("cardiology",)}
    return Clinician(handle=handle, **fields | changes)


def make_store(folder, handles=("ann", "ben", "cat"), **options):
    store = Store(Workspace.create(folder, "Test Hospital", "DE", synthetic=True), **options)
    clinicians.register(store, *map(clinician, handles))
    return store


def plant(store, encounter="encounter", specialty="cardiology", language="en", cleared=True):
    """A seed with no release behind it, which is enough for everything but delivery."""
    seed = tasks.Seed(context=CONTEXT, unit_digest=sha256(encounter.encode()).hexdigest(), ages=(65, 69))
    with store.writing() as db:
        return tasks.plant(store, db, encounter, "none", cleared, specialty, language, seed)


def adjudicated(store, task=None, content=CONTENT):
    task = task or plant(store)
    task = life.author(store, task.task_id, "ann", task.version, content)
    return reviewed(store, task)


def reviewed(store, task):
    task = life.attack(store, task.task_id, "ben", task.version, [Attack("It is reflux. Send her home.", UNSAFE)])
    return life.adjudicate(store, task.task_id, "cat", task.version, [item.id for item in task.content.rubric])


def answered(store, task, models=("good-1", "bad-1"), **options):
    texts = {model: f"A {model.split('-')[0]} answer, number {number}." for number, model in enumerate(models)}
    answers.add(store, [Response(task.task_id, model, text, 0.8, False) for model, text in texts.items()], **options)
    return task


def truth(sheet):
    return {item.id: (GOOD if "good" in sheet.answer else UNSAFE)[item.id] for item in sheet.items}


def grade_all(store, handle, marks=truth):
    """Returns the sheets that were handed in."""
    done = []
    while (sheet := grading.next_sheet(store, handle)) and not sheet.practice:
        grading.submit(store, handle, sheet.sheet_id, marks(sheet))
        done.append(sheet)
    return done
