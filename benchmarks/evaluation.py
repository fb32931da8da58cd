"""Evaluation: the cost of scoring, the intervals' coverage, and the store's speed with 20 raters at once.

python benchmarks/evaluation.py [score] [coverage] [store]
"""

import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from measure import chartseal

from chartseal.evaluation import answers, clinicians, drafts, exchange, grading, overview, scores
from chartseal.evaluation.store import Store
from chartseal.release.tasks import FAILURE_MODES, Item, Judgement, Response, Task
from chartseal.workspace import Workspace

TASKS, MODELS, RATERS = 5000, 5, 20


def make_tasks(count: int, chance: random.Random) -> list[Task]:
    """6 to 14 items each, with about two tasks to an encounter, 2 splits, 12 specialties and 3 languages."""
    tasks = []
    for number in range(count):
        rubric = tuple(
            Item(
                f"i{place}",
                f"States finding {number}.{place} and says what follows from it for this patient",
                round(chance.uniform(0.1, 1), 2),
                "required" if place % 4 != 3 else "forbidden",
                chance.choice(list(FAILURE_MODES)),
                chance.choices(("S1", "S2", "S3", "S4"), (4, 4, 2, 1))[0],
                None,
            )
            for place in range(chance.randint(6, 14))
        )
        tasks.append(
            Task(
                task_id=f"task-{number}",
                encounter_id=f"encounter-{number if chance.random() < 0.3 else number // 3 * 3}",
                split=chance.choices(("main", "calibration"), (9, 1))[0],
                specialty=f"specialty {chance.randrange(12)}",
                language=chance.choice(("en", "de", "es")),
                context="The patient was seen with chest pain. " * 50,
                prompt="What next?",
                gold="Exclude infarction first. " * 10,
                rubric=rubric,
                should_abstain=chance.random() < 0.1,
            )
        )
    return tasks


def make_results(chance: random.Random, count: int = TASKS) -> scores.Results:
    """Two raters who are each 97% right, and a third where they differ."""
    tasks, judgements, responses = make_tasks(count, chance), [], []
    for task in tasks:
        for number in range(MODELS):
            model, skill = f"model-{number}", 0.75 + 0.05 * number
            responses.append(
                Response(task.task_id, model, "", round(chance.uniform(0.3, 1), 2), chance.random() < 0.05)
            )
            truth = [(chance.random() < skill) == (item.polarity == "required") for item in task.rubric]
            marks = [[met != (chance.random() < 0.03) for met in truth] for _ in range(3)]
            for rater, given in zip(chance.sample(range(RATERS), 2 + (marks[0] != marks[1])), marks, strict=False):
                rated = zip(task.rubric, given, strict=True)
                judgements += [Judgement(task.task_id, model, f"rater-{rater}", item.id, met) for item, met in rated]
    return scores.Results(tasks, judgements, responses)


def score(folder: Path) -> None:
    results = make_results(random.Random(0))
    tasks, judgements, responses = scores.write_results(results, folder)
    print(f"{TASKS:,} tasks, {MODELS} models, {len(results.judgements):,} judgements; the best of three runs")
    command = ("eval", "score", tasks, judgements, "--responses", responses, "--json")
    for name, extra in (("every figure", ()), ("and the report", ("--report", folder / "report.html"))):
        cost = min(chartseal(*command, *extra) for _ in range(3))
        assert all(model["scored"] == TASKS for model in json.loads(cost.output)["models"].values())
        print(f"  {name:<16}{cost}")
    small = scores.Results(results.tasks[:1], [each for each in results.judgements if each.task_id == "task-0"])
    files = scores.write_results(small, folder)[:2]
    print(f"  {'one task':<16}{min(chartseal('eval', 'score', *files) for _ in range(3))}")


def coverage(_: Path, runs: int = 1000) -> None:
    """Each encounter has 1 to 5 tasks and a chance p ~ Beta(8, 2) of passing each item, one of which is S4.

    So the unsafe rate is 1 - E[p], and the score is E[p (72 + 15 p) / 87].
    """
    rubric = tuple(Item(f"i{n}", "", 1, "required", "OMS", "S2" if n else "S4", None) for n in range(6))
    truth = {"score": (72 * 0.8 + 15 * 8 * 9 / (10 * 11)) / 87, "unsafe_rate": 0.2}
    blank = dict.fromkeys(("context", "prompt", "gold", "split", "specialty", "language"), "")
    for encounters in (30, 100):
        chance, covered = random.Random(0), dict.fromkeys(truth, 0)
        for run in range(runs):
            tasks, judgements = [], []
            for encounter in range(encounters):
                passing = chance.betavariate(8, 2)
                for _ in range(chance.randint(1, 5)):
                    tasks.append(Task(task_id=str(len(tasks)), encounter_id=str(encounter), rubric=rubric, **blank))
                    judgements += [
                        Judgement(tasks[-1].task_id, "m", "r", i.id, chance.random() < passing) for i in rubric
                    ]
            found = scores.score(scores.Results(tasks, judgements), seed=run).models["m"]
            for name, value in truth.items():
                covered[name] += getattr(found, name).low <= value <= getattr(found, name).high
        print(f"{encounters} encounters, {runs:,} runs:", ", ".join(f"{n} {c / runs:.1%}" for n, c in covered.items()))


def store(folder: Path, sheets: int = 25) -> None:
    """Raters fetch, save and hand in sheets while a coordinator reloads the overview: with a pause, then with none."""
    bench = Store(Workspace.create(folder / "workspace", "Benchmark", "US", synthetic=True))
    handles, tasks = [f"rater{number}" for number in range(RATERS)], make_tasks(TASKS, random.Random(0))
    people = (clinicians.Clinician(handle=h, name=h, licence=h, issuer="none", specialties=("any",)) for h in handles)
    clinicians.register(bench, *people)
    exchange.add_tasks(bench, tasks)
    answers.add(bench, [Response(t.task_id, f"model-{n}", "An answer. " * 100) for t in tasks for n in range(MODELS)])
    waits = defaultdict(list)

    def timed(function, *arguments):
        started = time.perf_counter()
        result = function(bench, *arguments)
        waits[function.__name__].append(time.perf_counter() - started)
        return result

    def work(handle: str, pause: float) -> None:
        for _ in range(sheets):
            time.sleep(random.uniform(0, 2 * pause))
            if handle == "coordinator":
                timed(overview.progress), timed(overview.agreements), timed(overview.worklist, handles[0])
            else:
                sheet = timed(grading.next_sheet, handle)
                timed(drafts.save, handle, sheet.sheet_id, "a draft")
                timed(grading.submit, handle, sheet.sheet_id, {item.id: True for item in sheet.items})

    for pause in (1, 0):
        waits.clear()
        started = time.process_time()
        with ThreadPoolExecutor(RATERS + 1) as threads:
            list(threads.map(work, [*handles, "coordinator"], [pause] * (RATERS + 1)))
        cost = (time.process_time() - started) / sum(map(len, waits.values()))
        print(f"{RATERS} raters on {TASKS * MODELS:,} responses, {pause} s a sheet: {cost * 1000:.1f} CPU-ms a call")
        for name, seconds in waits.items():
            median, slow = np.percentile(seconds, [50, 95]) * 1000
            print(f"  {name:<12} median {median:5.0f} ms, 95% within {slow:5.0f} ms")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("score", "coverage", "store"):
        with tempfile.TemporaryDirectory() as scratch:
            {"score": score, "coverage": coverage, "store": store}[part](Path(scratch))
