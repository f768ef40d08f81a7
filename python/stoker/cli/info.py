"""`stoker info`: prints what a bug report needs to know about this installation."""

import argparse
import os
import platform
import sys
from importlib import import_module, metadata

import numpy as np

from stoker import _core
from stoker.cli import arguments as options
from stoker.cli.output import Exit, report

SUMMARY = "Print versions, SIMD support and usable cores, for bug reports."
EXAMPLES = """\
  stoker info
  stoker info --json
"""

_PACKAGES = ("numpy", "pillow", "torch", "torchvision")
_VECTOR_FEATURES = (
    "SSE2",
    "SSE42",
    "AVX2",
    "FMA3",
    "F16C",
    "AVX512F",
    "AVX512VBMI2",
    "NEON",
    "SVE",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> Exit:
    facts = {
        "stoker": _core.VERSION,
        "build": "debug" if _core.DEBUG_BUILD else "release",
        "python": platform.python_version(),
        "gil": getattr(sys, "_is_gil_enabled", lambda: True)(),
        **{name: _version(name) for name in _PACKAGES},
        "platform": platform.platform(),
        "cpu_simd": _vector_features(),
        "jpeg_simd": _core.JPEG_SIMD,
        "cores": os.cpu_count(),
        "usable_cores": _core.usable_cores(),
    }
    lines = (f"{name.replace('_', ' '):<14}{_spell(value)}" for name, value in facts.items())
    report(facts, lines, arguments.json)
    return Exit.DONE


def _version(package: str) -> str | None:
    # From the metadata, since a broken torch is a likely reason for the report.
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _vector_features() -> list[str]:
    core = "core" if np.__version__.startswith("1.") else "_core"
    found = getattr(import_module(f"numpy.{core}._multiarray_umath"), "__cpu_features__", {})
    return [name for name in _VECTOR_FEATURES if found.get(name)]


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (" ".join(value) if isinstance(value, list) else str(value or "")) or "none"
