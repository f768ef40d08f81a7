"""Draws the README's chart from the medians that `run.py imagenet --json FILE` saved."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

LABELS = {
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
    "stoker, 5% cache": "stoker, cache of 5% of the files",
    "stoker, all cached": "stoker, all pixels cached",
}


def draw(rates: dict[str, float]) -> Figure:
    names = sorted(LABELS.keys() & rates.keys(), key=rates.__getitem__)
    figure = Figure(figsize=(7.5, 0.6 + 0.3 * len(names)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [LABELS[name] for name in names],
        [rates[name] for name in names],
        color=["#d9480f" if name.startswith("stoker") else "#adb5bd" for name in names],
    )
    figures = [f"{rates[name]:,.0f}  ({rates[name] / rates['torch']:.1f}x)" for name in names]
    axes.bar_label(bars, figures, padding=4)
    axes.set_title("ImageNet recipe on two cores, images a second", loc="left")
    axes.margins(x=0.27)
    axes.xaxis.set_visible(False)
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("medians", type=Path)
    parser.add_argument("chart", type=Path, help="an .svg or .png file")
    arguments = parser.parse_args()
    # Text stays text, which keeps the file small.
    matplotlib.rcParams["svg.fonttype"] = "none"
    figure = draw(json.loads(arguments.medians.read_text())["imagenet"])
    figure.savefig(arguments.chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
