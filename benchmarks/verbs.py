"""Every verb on a small input and on one ten times as large, through the command line, from Python and over HTTP.

usage: python benchmarks/verbs.py [PART...]    start, release, scrub, train, generalise, corpus, score, workers

Each figure is for a fresh process with one worker, start-up included. Over HTTP it is the running server's.
"""

import json
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import corpus
import evaluation
import generalise
import httpx
import text
from measure import Cost, chartseal, measure, serving

from chartseal import Release, Workspace
from chartseal.corpus import set_consent
from chartseal.demo import codes, fhir, hospital
from chartseal.demo.corpus import TENANT
from chartseal.evaluation.scores import write_results
from chartseal.web import tokens

#: A verb with its interface, the size of its input, and what it cost.
Timing = tuple[str, str, Cost]
ONE_WORKER = ("--workers", 1)


def python(function: str, *arguments: object, **options: object) -> Cost:
    """Calls a function of the package in a new process, as a script would."""
    module, _, name = function.rpartition(".")
    given = json.dumps([arguments, options], default=str)
    script = f"import json, sys, {module}; a, o = json.loads(sys.argv[1]); {module}.{name}(*a, **o)"
    return measure(sys.executable, "-c", script, given)


def generated_hospital(folder: Path, patients: int) -> tuple[object, ...]:
    """The arguments of a build."""
    fhir.write_export(folder / "fhir", hospital.patients(patients))
    codes.write_vocabulary(folder / "vocabulary")
    Workspace.create(folder / "w", "Benchmark", hospital.JURISDICTION)
    return folder / "fhir", "--workspace", folder / "w", "--vocabulary", folder / "vocabulary"


def release(folder: Path, scale: int) -> Iterator[Timing]:
    size, job = f"{250 * scale:,} patients", generated_hospital(folder, 250 * scale)
    source, workspace, out, trust = folder / "fhir", folder / "w", folder / "release", folder / "w/trust.json"
    yield "build --draft", size, chartseal("build", *job, "--draft", "--out", folder / "draft", *ONE_WORKER)
    options = {"vocabulary": folder / "vocabulary", "draft": True}
    yield "  from Python", size, python("chartseal.build_release", source, workspace, folder / "again", **options)
    yield "audit sample", size, chartseal("audit", "sample", *job[:3], *ONE_WORKER)
    yield "build, no notes", size, chartseal("build", *job, "--out", out, *ONE_WORKER)
    yield "verify", size, chartseal("verify", out, "--trust", trust, *ONE_WORKER)
    yield "  from Python", size, python("chartseal.verify_release", out, trust, workers=1)
    yield "trace", size, chartseal("trace", out, next(Release(out).units()).unit_id, "--trust", trust)
    yield "status", size, chartseal("status", "--workspace", workspace)
    yield "withdraw", size, chartseal("withdraw", "--patient", "pat-1", "--workspace", workspace)
    yield "purge", size, chartseal("purge", out, workspace / "revocations/DLA-1.json", "--trust", trust, *ONE_WORKER)


def distinct_notes(path: Path, count: int) -> Path:
    notes = text.shuffled(count * 2000)
    return text.write(path, ({"text": notes[at : at + 2000]} for at in range(0, len(notes), 2000)))


def scrub(folder: Path, scale: int) -> Iterator[Timing]:
    size, notes = f"{500 * scale:,} notes", distinct_notes(folder / "in.jsonl", 500 * scale)
    yield "scrub", size, text.scrub(notes)[0]
    script = (
        "import sys; from pathlib import Path; from chartseal.text.scrub import scrub\n"
        "scrub(*map(Path, sys.argv[1:]), workers=1)"
    )
    yield "  from Python", size, measure(sys.executable, "-c", script, notes, folder / "again.jsonl")


def train(folder: Path, scale: int) -> Iterator[Timing]:
    marked = text.write(folder / "marked.jsonl", text.read("labelled/meddocan.dev")[: 25 * scale])
    yield "train", f"{25 * scale} notes", chartseal("train", marked, "--out", folder / "model")


def generalised(folder: Path, scale: int) -> Iterator[Timing]:
    size = f"{30_000 * scale:,} rows"
    table, hierarchies, qis, sensitive, _ = generalise.generated(30_000 * scale, [2, 90, 400, 6, 8], folder)
    job = ("--hierarchies", hierarchies, "--qi", qis, "--sensitive", sensitive)
    yield "generalise", size, chartseal("generalise", table, *job, "--out", folder / "out.csv")
    options = {"hierarchies": hierarchies, "qis": qis.split(","), "sensitive": sensitive, "out": folder / "again.csv"}
    yield "  from Python", size, python("chartseal.generalise_table", table, **options)


def event_log(folder: Path, scale: int) -> Iterator[Timing]:
    size, events = f"{100_000 * scale:,} events", folder / "events.csv"
    corpus.write_events(events, 100_000 * scale)
    workspace = Workspace.create(folder / "w", "Benchmark", "US")
    set_consent(TENANT, workspace, enabled=True, by="Benchmark")
    (workspace.path / "corpus.toml").write_text(f'format = 1\n[api]\nsources = ["{events}"]\nowner = "Benchmark"\n')
    headers = {"Authorization": f"Bearer {tokens.issue(workspace, 'benchmark')}"}
    scripted, served = (shutil.copytree(workspace.path, folder / name) for name in ("python", "http"))

    def over_http(action: str) -> Cost:
        before, started = sum(server.cpu_times()[:2]), time.perf_counter()
        httpx.post(f"{url.rstrip('/')}/api/corpus/{action}", headers=headers, timeout=600).raise_for_status()
        cpu, wall = sum(server.cpu_times()[:2]) - before, time.perf_counter() - started
        return Cost(cpu, wall, server.memory_info().rss / 2**20, "")

    with serving(served) as (url, server):
        at = ("--workspace", workspace.path)
        yield "corpus refresh", size, chartseal("corpus", "refresh", events, "--owner", "Benchmark", *at)
        yield "  from Python", size, python("chartseal.corpus.refresh", events, scripted, owner="Benchmark")
        yield "  over HTTP", size, over_http("refresh")
        yield "corpus export", size, chartseal("corpus", "export", "latest", "--format", "parquet", *at)
        yield "  from Python", size, python("chartseal.corpus.export", "latest", scripted, format="parquet")
        yield "  over HTTP", size, over_http("export")


def score(folder: Path, scale: int) -> Iterator[Timing]:
    tasks, judgements, _ = write_results(evaluation.make_results(random.Random(0), 500 * scale), folder)
    yield "eval score", f"{500 * scale:,} tasks", chartseal("eval", "score", tasks, judgements)


def start(folder: Path) -> None:
    (note := folder / "note.txt").write_text("Mr. Vale, 67, was seen in Ely on 3 May 2021 and has no fever.")
    commands = {"--help": ["--help"], "scrub, one line": ["scrub", note]}
    for name, command in commands.items():
        print(f"{name:17}{min(chartseal(*command) for _ in range(5))}")
    print(f"{'init':17}{chartseal('init', folder / 'w', '--controller', 'Benchmark', '--jurisdiction', 'US')}")


def workers(folder: Path) -> None:
    job, notes = generated_hospital(folder, 7500), distinct_notes(folder / "in.jsonl", 16_000)
    chartseal("build", *job, "--out", folder / "release")
    commands = {
        "build --draft": lambda count: ("build", *job, "--draft", "--out", folder / f"draft{count}"),
        "scrub": lambda count: ("scrub", notes, "--out", folder / f"out{count}.jsonl"),
        "verify": lambda _: ("verify", folder / "release", "--trust", folder / "w/trust.json"),
    }
    for name, command in commands.items():
        one, two = (chartseal(*command(count), "--workers", count).wall for count in (1, 2))
        print(f"{name:17}one worker {one:.1f} s, two {two:.1f} s: {one / two:.2f} times as fast", flush=True)


SCALED = {
    "release": release,
    "scrub": scrub,
    "train": train,
    "generalise": generalised,
    "corpus": event_log,
    "score": score,
}


def tenfold(part: str, folder: Path) -> None:
    (folder / "1").mkdir()
    (folder / "10").mkdir()
    runs = [list(SCALED[part](folder / str(scale), scale)) for scale in (1, 10)]
    for (verb, size, small), (_, _, large) in zip(*runs, strict=True):
        both = "   tenfold".join(f"{cost.cpu:7.2f} CPU-s{cost.megabytes:5.0f} MB" for cost in (small, large))
        growth = f"{large.cpu / small.cpu:4.1f} and {large.megabytes / small.megabytes:.2f} times"
        print(f"{verb:17}{size:>15}{both}   {growth}", flush=True)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ("start", *SCALED, "workers"):
        with tempfile.TemporaryDirectory() as scratch:
            if chosen in SCALED:
                tenfold(chosen, Path(scratch))
            else:
                {"start": start, "workers": workers}[chosen](Path(scratch))
