"""Runs the workloads beside each installed peer, and prints medians, ratios and peak memory."""

import argparse
import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import builds
import contest
from contest import Result, Workload
from inputs import Inputs

# Imported by name, since each contestant's process runs this file again. It then loads only its
# own workload, and so an older build fails only on what it lacks.
MODULES = (
    "images",
    "large_photos",
    "own_datasets",
    "caches",
    "annotated",
    "archives",
    "mixing",
    "views",
    "arrays",
    "chunked",
    "own_arrays",
    "large_arrays",
    "hugging_face",
    "python_datasets",
    "training",
    "overheads",
    "remote",
    "scaling",
    "pinned",
)


def all_workloads() -> dict[str, Workload]:
    return {
        name: workload
        for module in MODULES
        for name, workload in import_module(module).WORKLOADS.items()
    }


def parse_arguments(workloads: dict[str, Workload]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"by default all: {', '.join(workloads)}")
    parser.add_argument(
        "--photos", type=Path, help="a folder of JPEG photos; by default drawn ones"
    )
    parser.add_argument(
        "--scratch", type=Path, help="where to keep the inputs, about 20 GB, for later runs"
    )
    parser.add_argument("--rounds", type=int, default=5, help="timed turns for each contestant")
    parser.add_argument(
        "--scale", type=float, default=1, help="shrinks the inputs, for a quick look"
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        help="only the contestants whose name holds this; can be repeated",
    )
    parser.add_argument(
        "--against",
        metavar="REV",
        help="a commit to build, and to run beside this build; --scratch keeps it",
    )
    parser.add_argument("--json", type=Path, help="a file to add the medians to")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - workloads.keys():
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.against is not None:
        try:
            arguments.against = builds.commit_of(arguments.against)
        except ValueError as error:
            parser.error(str(error))
    return arguments


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def ratio(result: Result, to: Result) -> str:
    return f"{result.median / to.median:.2f}x" if to.figures and to.median else ""


def spread(result: Result) -> str:
    return f"({figure(min(result.figures))} to {figure(max(result.figures))})"


def report(unit: str, results: dict[str, Result], others: dict[str, Result], commit: str) -> None:
    """One line for each contestant. Those in `others` also get their figure at `commit`."""
    first = next((name for name, result in results.items() if result.figures), "")
    width = max(map(len, results), default=0)
    heading = f"  {'':<{width}}{unit:>13}{'to first':>10}{'memory':>10}  {'range':<27}"
    print(heading + f"{'at ' + commit:>13}{'to that':>9}  range" if others else heading.rstrip())
    for name, result in results.items():
        if result.failure:
            print(f"  {name:<{width}}  {result.failure}")
            continue
        line = (
            f"  {name:<{width}}{figure(result.median):>13}{ratio(result, results[first]):>10}"
            f"{result.peak_bytes / 1e6:7,.0f} MB  {spread(result):<27}"
        )
        if (other := others.get(name)) and other.failure:
            line += f"{'cannot run':>13}  {other.failure}"
        elif other:
            line += f"{figure(other.median):>13}{ratio(result, other):>9}  {spread(other)}"
        print(line.rstrip())


def save(path: Path, workload: str, results: dict[str, Result]) -> None:
    saved = json.loads(path.read_text()) if path.exists() else {}
    saved[workload] = {name: result.median for name, result in results.items() if result.figures}
    path.write_text(json.dumps(saved, indent=1))


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)
    workloads = all_workloads()
    arguments = parse_arguments(workloads)
    commit = arguments.against
    with tempfile.TemporaryDirectory() as temporary:
        inputs = Inputs(
            arguments.scratch or Path(temporary),
            arguments.photos and arguments.photos.resolve(),
            arguments.scale,
        )
        inputs.scratch.mkdir(parents=True, exist_ok=True)
        try:
            against = commit and builds.stoker_at(inputs, commit)
        except (RuntimeError, OSError) as error:
            raise SystemExit(f"could not build {commit}: {error}") from None
        for name in arguments.workloads or workloads:
            workload = workloads[name]
            print(workload.title)
            results, others = contest.run(
                workload, inputs, arguments.rounds, arguments.only, against
            )
            report(workload.unit, results, others, commit)
            if arguments.json:
                named = {f"{each} at {commit}": result for each, result in others.items()}
                save(arguments.json, name, results | named)


if __name__ == "__main__":
    main()
