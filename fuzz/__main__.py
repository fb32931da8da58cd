"""Fuzz each named parser in a process of its own, under caps on CPU time and memory. Exit 1 if anything is found."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import time
import traceback
from pathlib import Path

from fuzz import harness
from fuzz.mutations import Dice

WORK = Path(__file__).parent / "work"
_MAX_INPUT_BYTES = 2**21
_HANG_SECONDS = 120


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"default: {' '.join(harness.TARGETS)}")
    parser.add_argument("--seconds", type=float, default=30, help="CPU-seconds for each target (default: 30)")
    parser.add_argument("--memory", type=int, default=2048, metavar="MB", help="default: 2048")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="check this one input, and show what it raises")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.targets).difference(harness.TARGETS):
        parser.error(f"no target is named {min(unknown)}")
    names = args.targets or harness.TARGETS
    if args.replay:
        harness.examine(harness.load(names[0]), args.replay.read_bytes())
        return 0
    if args.child:
        _fuzz(names[0], args.seconds, args.memory)
    return int(sum(_supervise(name, args.seconds, args.memory) for name in names) > 0)


def _supervise(name: str, seconds: float, memory: int) -> int:
    """libFuzzer ends its process on a hang or past the memory cap, and then writes that input to `findings` itself."""
    findings, log = WORK / name / "findings", WORK / name / "log"
    shutil.rmtree(findings, ignore_errors=True)
    findings.mkdir(parents=True)
    with log.open("wb") as errors:
        command = [sys.executable, "-m", "fuzz", name, "--child", f"--seconds={seconds}", f"--memory={memory}"]
        status = subprocess.run(command, stderr=errors).returncode
    found = sorted(findings.iterdir())
    for line in [*found, *[f"{name} ended early: see {log}"] * bool(status)]:
        print(f"  {line}")
    return len(found) + bool(status)


def _fuzz(name: str, seconds: float, memory: int) -> None:
    import atheris

    corpus, findings = WORK / name / "corpus", WORK / name / "findings"
    corpus.mkdir(exist_ok=True)
    with atheris.instrument_imports(include=["chartseal"]):
        target = harness.load(name)
        seeds = list(target.seeds())
        harness.examine(target, seeds[0])  # Much is imported only when it is first used.
    for seed in seeds:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    deadline, runs = time.process_time() + seconds, 0

    def run(data: bytes) -> None:
        nonlocal runs
        runs += 1
        try:
            harness.examine(target, data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = next((frame for frame in reversed(frames) if "chartseal" in Path(frame.filename).parts), frames[-1])
            kept = findings / f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            if not kept.exists() or len(data) < kept.stat().st_size:
                kept.write_bytes(data)
        if time.process_time() > deadline:
            print(f"{name}: {runs:,} inputs, {len(list(findings.iterdir()))} findings", flush=True)
            os._exit(0)  # libFuzzer's own limit is on the wall clock.

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        return harness.mutated(target, data, Dice(seed, seeds))[:max_size]

    caps = [f"-rss_limit_mb={memory}", f"-timeout={_HANG_SECONDS}", f"-max_len={_MAX_INPUT_BYTES}"]
    options = ["-mutate_depth=2", f"-report_slow_units={_HANG_SECONDS}", f"-artifact_prefix={findings}/"]
    atheris.Setup([name, *caps, *options, str(corpus)], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    sys.exit(main())
