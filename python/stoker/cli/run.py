"""`stoker run`: runs an unchanged script with stoker's loader in the place of torch's.

The script gets a fresh interpreter, which has not loaded NumPy and has none of stoker's frames on
its stack. `startup/sitecustomize.py` does the rest there.
"""

import argparse
import json
import os
import re
import subprocess
import sys

from stoker.cli.startup import sitecustomize

SUMMARY = "Run an unchanged script or module, with stoker's loader in the place of torch's."
EXAMPLES = """\
  stoker run train.py --epochs 90
  stoker run --explain -m package.train
  torchrun --nproc-per-node 8 -m stoker run train.py
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--explain] (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument(
        "--explain",
        action="store_true",
        help="print each loader's plan to stderr when it is first iterated",
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as python -m does"
    )
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT ARGS",
        help="the script or module. All that follows is left to it",
    )


def run(arguments: argparse.Namespace) -> int:
    program = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    if not program:
        raise ValueError("name a script or a module, as in: stoker run train.py")
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise ValueError("run needs PYTHONPATH and site, so start Python without -E, -I and -S")
    if not arguments.is_module:
        _check_script(program[0])
    command = [sys.executable, *_interpreter_flags(), "-m" if arguments.is_module else "--"]
    environment = _environment(program[0], arguments.is_module, arguments.explain)
    # Signals and the exit status need no forwarding then. Windows has no real exec.
    if arguments.owns_process and os.name == "posix":
        os.execve(sys.executable, command + program, environment)
    return subprocess.call(command + program, env=environment)


def _check_script(script: str) -> None:
    # Other wrappers, such as `time`, go in front of the whole command, so people try that here.
    if not os.path.exists(script):
        if re.fullmatch(r"python[\d.]*", script):
            raise ValueError(f"run takes the place of {script}, as in: stoker run train.py")
        if script == "torchrun":
            raise ValueError("torchrun comes first, as in: torchrun OPTIONS -m stoker run train.py")
    os.stat(script)


def _interpreter_flags() -> list[str]:
    flags: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return flags + ["-u"] * getattr(sys.__stdout__, "write_through", False)


def _environment(target: str, is_module: bool, explain: bool) -> dict[str, str]:
    run = {
        "program": sitecustomize.program_name(target, is_module),
        "prefix": sys.prefix,
        "explain": explain,
        "is_active": False,
        "torchrun_id": None,
    }
    paths = filter(None, [sitecustomize.FOLDER, os.environ.get("PYTHONPATH")])
    added = {sitecustomize.VARIABLE: json.dumps(run), "PYTHONPATH": os.pathsep.join(paths)}
    return {**os.environ, **added}
