"""Draws the manual's charts from the medians that `run.py --json FILE` saved."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

Medians = dict[str, dict[str, float]]

ORANGE, BLUE, GRAY = "#d9480f", "#1971c2", "#adb5bd"

LOADERS = {
    "SPDL": "SPDL with FFmpeg",
    "SPDL, OpenCV": "SPDL with OpenCV",
    "Grain, OpenCV": "Grain with OpenCV",
    "turboloader": "turboloader",
    "torch": "torch",
    "torch, v2": "torch, v2 transforms",
    "torch, Pillow-SIMD": "torch with Pillow-SIMD",
    "DALI": "DALI on the CPU",
    "mlx-data": "mlx-data",
    "stoker": "stoker",
    "stoker, all cached": "stoker, all pixels cached",
}

ROUTES = {"Runs in the core": ORANGE, "Pixel work in the core": BLUE, "Stays in Python": GRAY}
# Each workload's kind of dataset, and the colour of its route.
KINDS = {
    "hf-padded": ("Hugging Face tokens with a padding collator", ORANGE),
    "own-frame": ("Your Dataset: rows of a DataFrame", ORANGE),
    "own-rows": ("Your Dataset: rows of two tensors", ORANGE),
    "own-forecast": ("Your Dataset: windows of a series", ORANGE),
    "own-tokens": ("Your Dataset: blocks of a token file", ORANGE),
    "imagenet": ("torchvision's ImageFolder", ORANGE),
    "own-train": ("Your Dataset: Image.open and a Compose", BLUE),
    "own-timm": ("Your Dataset: Image.open and timm's recipe", BLUE),
    "own-noisy": ("Your Dataset: rows with random noise", GRAY),
    "python-busy": ("Your Dataset: slow Python code", GRAY),
}


def bars(title: str, rows: list[tuple[float, str, str, str]]) -> tuple[Figure, Axes]:
    """Each row is a bar's length, its name, its figure and its colour."""
    lengths, names, figures, colours = zip(*sorted(rows), strict=True)
    figure = Figure(figsize=(7.5, 0.6 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(names, lengths, color=colours), figures, padding=4)
    figure.suptitle(title)
    axes.margins(x=0.27)
    axes.xaxis.set_visible(False)
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)
    return figure, axes


def draw_loaders(medians: Medians) -> Figure:
    rates = medians["imagenet"]
    rows = [
        (
            rate,
            LOADERS[name],
            f"{rate:,.0f}  ({rate / rates['torch']:.1f}x)",
            ORANGE if name.startswith("stoker") else GRAY,
        )
        for name, rate in rates.items()
        if name in LOADERS
    ]
    return bars("ImageNet recipe on two cores, images a second", rows)[0]


def gain(rates: dict[str, float]) -> float:
    """`stoker.torch` to torch, each at the best of the worker counts that were measured."""

    def best(loader: str) -> float:
        return max(
            rates.get(name, 0) for name in (loader, f"{loader}, 0 workers", f"{loader}, 2 workers")
        )

    return (best("stoker.torch") or best("stoker")) / best("torch")


def draw_gains(medians: Medians) -> Figure:
    gains = {name: gain(medians[name]) for name in KINDS}
    rows = [
        (gains[name], kind, f"{gains[name]:.{int(gains[name] < 10)}f}x", colour)
        for name, (kind, colour) in KINDS.items()
    ]
    figure, axes = bars("Unchanged code: samples a second against torch's loader (log scale)", rows)
    axes.set_xscale("log")
    axes.set_xlim(0.7, 2 * max(gains.values()))
    routes = [Patch(color=colour, label=route) for route, colour in ROUTES.items()]
    axes.legend(handles=routes, loc="lower right", frameon=False)
    return figure


CHARTS = {"imagenet": draw_loaders, "gains": draw_gains}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=CHARTS, help=f"gains needs {', '.join(KINDS)}")
    parser.add_argument("medians", type=Path)
    parser.add_argument("chart", type=Path, help="an .svg or .png file")
    arguments = parser.parse_args()
    # Text stays text, which keeps the file small.
    matplotlib.rcParams["svg.fonttype"] = "none"
    figure = CHARTS[arguments.name](json.loads(arguments.medians.read_text()))
    figure.savefig(arguments.chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
