"""`chartseal enclave`."""

import argparse
from pathlib import Path

from chartseal.cli import build
from chartseal.cli.outcome import Outcome, add_action
from chartseal.cli.unlock import open_workspace


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    make = add_action(actions, "build", "make an OCI image of this installation, with no download")
    make.add_argument("--out", type=Path, required=True, metavar="IMAGE", help="a new folder")
    make.add_argument("--extra", action="append", default=[], metavar="NAME", help="include this installed extra")
    make.add_argument("--model", action="append", default=[], metavar="M", help="include a speech model, e.g. base")
    inside = add_action(actions, "run", "build a release inside the image, with no network")
    inside.add_argument("--image", required=True, help="the image's folder; with an engine, its name there")
    inside.add_argument("--engine", choices=["bwrap", "docker", "podman"], default="bwrap", help="default: bwrap")
    build.add_options(inside)


def run(args: argparse.Namespace) -> Outcome:
    return _build(args) if args.action == "build" else _run(args)


def _build(args: argparse.Namespace) -> Outcome:
    from chartseal.build.enclave.image import BUILD_MANIFEST, build_image

    image = build_image(args.out, extras=args.extra, models=args.model)
    return Outcome(
        image,
        f"Built {image.digest} in {args.out} ({image.size / 1e6:,.0f} MB).\n"
        f"{args.out / BUILD_MANIFEST} pins its {len(image.manifest.parts)} parts.",
    )


def _run(args: argparse.Namespace) -> Outcome:
    from chartseal.build.enclave.running import run_build

    workspace = open_workspace(args)
    summary = run_build(args.image, args.sources, workspace, args.out, engine=args.engine, **build.options(args))
    return Outcome(summary, build.describe(summary, args.out))
