"""Runs the workloads beside each installed peer, and prints medians, ratios and peak memory."""

import argparse
import json
import tempfile
from pathlib import Path

import annotated
import archives
import arrays
import caches
import chunked
import contest
import hugging_face
import images
import large_arrays
import mixing
import overheads
import own_arrays
import own_datasets
import pinned
import python_datasets
import remote
import scaling
import views
from inputs import Inputs

WORKLOADS = {
    name: workload
    for module in (
        images,
        own_datasets,
        caches,
        annotated,
        archives,
        mixing,
        views,
        arrays,
        chunked,
        own_arrays,
        large_arrays,
        hugging_face,
        python_datasets,
        overheads,
        remote,
        scaling,
        pinned,
    )
    for name, workload in module.WORKLOADS.items()
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"by default all: {', '.join(WORKLOADS)}")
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
    parser.add_argument("--only", help="only the contestants whose name holds this")
    parser.add_argument("--json", type=Path, help="a file to add the medians to")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - WORKLOADS.keys():
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    return arguments


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def report(workload: contest.Workload, results: dict[str, contest.Result]) -> None:
    for name, result in results.items():
        ratio = result.median / next(iter(results.values())).median
        spread = f"{figure(min(result.figures))} to {figure(max(result.figures))}"
        print(
            f"  {name:<32}{figure(result.median):>11} {workload.unit:<10}{ratio:8.2f}x"
            f"{result.peak_bytes / 1e6:8,.0f} MB   ({spread})",
            flush=True,
        )


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as temporary:
        inputs = Inputs(
            arguments.scratch or Path(temporary),
            arguments.photos and arguments.photos.resolve(),
            arguments.scale,
        )
        inputs.scratch.mkdir(parents=True, exist_ok=True)
        for name in arguments.workloads or WORKLOADS:
            print(WORKLOADS[name].title, flush=True)
            results = contest.run(WORKLOADS[name], inputs, arguments.rounds, arguments.only or "")
            report(WORKLOADS[name], results)
            if arguments.json:
                saved = json.loads(arguments.json.read_text()) if arguments.json.exists() else {}
                saved[name] = {contestant: result.median for contestant, result in results.items()}
                arguments.json.write_text(json.dumps(saved, indent=1))


if __name__ == "__main__":
    main()
