"""`chartseal scrub`: replace the identifiers in text, a recording or a DICOM file."""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from chartseal.cli.outcome import Outcome, add_workers
from chartseal.errors import InputError

if TYPE_CHECKING:
    from chartseal.text import ClinicalPrivacyOptions, ClinicalPrivacyResult
    from chartseal.text.notes import Note
    from chartseal.text.scrub import Engine, Summary

_STREAM = Path("-")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        type=Path,
        metavar="IN",
        help="text, JSON Lines, CSV, Parquet, a folder of them, -, audio or DICOM",
    )
    add("--out", type=Path, default=_STREAM, metavar="OUT", help="a file or a new folder (default: standard output)")
    add("--profile", choices=("release", "clinical_preserve"), default="release", help="default: release")
    add("--language", default="auto", metavar="TAG", help="such as de or en-GB, for notes that have no `lang`")
    add("--qualified", type=_names, default=(), metavar="TAGS", help="languages that your own audit has qualified")
    add("--view", type=Path, metavar="FILE", help="also write an HTML page that shows each replacement")
    add("--unsafe-originals", action="store_true", help="show the identifiers themselves on that page")
    add_workers(parser)

    add = parser.add_argument_group("what is replaced, and by what").add_argument
    add("--method", choices=("mask", "remove", "replace", "hash", "shift_dates"), default="mask", help="default: mask")
    add("--date-shift-days", type=int, metavar="N", help="for shift_dates")
    add("--key-file", type=Path, metavar="FILE", help="for hash: a file of at least 32 secret bytes")
    add("--scope", metavar="NAME", help="for hash: pseudonyms agree only within one scope")
    add("--categories", type=_names, metavar="A,B", help="replace these categories, not the profile's")
    add("--roles", type=_names, metavar="ROLE", help="replace only the names of the patient, or of the clinician")
    add("--name", action="append", default=[], help="a name to find in every note, or in a recording; repeatable")
    add("--keep-term", action="append", default=[], metavar="TERM", help="a clinical term to protect; repeatable")

    add = parser.add_argument_group("the recogniser").add_argument
    add("--wide", action="store_true", help="give up more text for fewer misses")
    add("--fast", action="store_true", help="give up a little recall for speed")
    add("--model", metavar="M", help="a folder from `chartseal train`, or an ONNX token classifier")
    add("--alone", action="store_true", help="run that classifier without the bundled recogniser")
    add("--precision", choices=("fp32", "fp16", "int8"), default="fp32", help="the classifier's graph (default: fp32)")
    add("--provider", action="append", metavar="NAME", help="an ONNX Runtime execution provider; repeatable")

    add = parser.add_argument_group("tables").add_argument
    add("--format", choices=("text", "jsonl", "table"), help="of the input, where its name does not say")
    add("--text-column", default="text", metavar="NAME", help="default: text")
    add("--id-column", default="id", metavar="NAME", help="copied as it is (default: id, or else the line number)")
    add("--keep", action="append", default=[], metavar="COLUMN", help="copy this column as it is; repeatable")

    add = parser.add_argument_group(
        "one recording or DICOM file",
        "For a recording, --model names the Whisper model: a folder, or a name such as base, which is downloaded once. "
        "For DICOM, files that are scrubbed with one --key-file keep their UIDs and dates in step.",
    ).add_argument
    add("--transcript", type=Path, metavar="FILE", help="also write a recording's scrubbed transcript")
    add("--text-model", metavar="M", help="the recogniser for a recording's transcript")


def run(args: argparse.Namespace) -> Outcome:
    from chartseal.sources.signatures import HEAD_BYTES, medium_of

    outputs = [path.resolve() for path in (args.out, args.view, args.transcript) if path]
    if args.key_file and args.key_file.resolve() in outputs:
        raise InputError("An output would overwrite the key file. Give it a name of its own.")
    if args.source.is_file() and not args.format:
        with args.source.open("rb") as file:
            medium = medium_of(file.read(HEAD_BYTES), args.source.suffix.lower())
        if medium:
            from chartseal.cli.media import scrub_media

            return scrub_media(medium, args, _options(args))
    return _scrub_text(args)


def _scrub_text(args: argparse.Namespace) -> Outcome:
    from chartseal.text.notes import Columns
    from chartseal.text.scrub import scrub
    from chartseal.text.view import View

    piped = args.out == _STREAM
    if piped and args.json:
        raise InputError("--json and the scrubbed text cannot share standard output. Give --out FILE.")
    if args.unsafe_originals and not args.view:
        raise InputError("--unsafe-originals changes only the page of --view. Give --view FILE too.")
    if args.view and args.view.resolve() in (args.source.resolve(), args.out.resolve()):
        raise InputError("--view would overwrite the input or the output. Give it a name of its own.")
    if args.transcript or args.text_model:
        raise InputError("--transcript and --text-model are for a recording. For text, give --out and --model.")
    view, progress = View(args.unsafe_originals), _Progress()

    def each(note: "Note", result: "ClinicalPrivacyResult") -> None:
        progress.step()
        if args.view:
            view.add(note, result)

    summary = scrub(
        sys.stdin.buffer if args.source == _STREAM else args.source,
        sys.stdout.buffer if piped else args.out,
        _options(args),
        _engine(args),
        names=tuple(args.name),
        columns=Columns(args.text_column, args.id_column, tuple(args.keep)),
        source_format=args.format,
        workers=args.workers,
        each=each,
    )
    progress.clear()
    if args.view:
        view.write(args.view, summary, args.profile)
    report = _report(summary)
    if piped:
        sys.stdout.buffer.flush()
        print(report, file=sys.stderr)
    ok = not summary.statuses["failed"]
    counts = {name: dict(value) if isinstance(value, Counter) else value for name, value in vars(summary).items()}
    return Outcome({"ok": ok, "out": args.out, **counts}, "" if piped else report, ok)


def _names(value: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in value.split(",") if name.strip())


def _options(args: argparse.Namespace) -> "ClinicalPrivacyOptions":
    from chartseal.text import ClinicalPrivacyOptions

    return ClinicalPrivacyOptions(
        language=args.language,
        method=args.method,
        profile=args.profile,
        wide=args.wide,
        fast=args.fast,
        redact_categories=args.categories,
        redact_roles=args.roles,
        keep_terms=tuple(args.keep_term),
        date_shift_days=args.date_shift_days,
        pseudonym_scope=args.scope,
    )


def _engine(args: argparse.Namespace) -> "Engine":
    from chartseal.text.scrub import Engine

    key = args.key_file.read_bytes() if args.key_file else None
    providers = tuple(args.provider or Engine.providers)
    return Engine(args.model, args.qualified, args.alone, args.precision, providers, key)


def _report(summary: "Summary") -> str:
    def listed(counts: Counter[str]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "nothing"

    lines = [f"Notes: {listed(summary.statuses)}.", f"Replaced: {listed(summary.spans)}."]
    if summary.warnings:
        lines.append(f"Warnings: {listed(summary.warnings)}.")
    return "\n".join(lines + [f"Failed, {failure}" for failure in summary.failures])


class _Progress:
    """A running count on a terminal, once the work has taken long enough to need one."""

    def __init__(self) -> None:
        self._bar = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(unit=" notes", delay=2, leave=False)

    def step(self) -> None:
        if self._bar is not None:
            self._bar.update()

    def clear(self) -> None:
        if self._bar is not None:
            self._bar.close()
