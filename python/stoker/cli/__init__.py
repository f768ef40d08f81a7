"""The `stoker` command."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from stoker import _core
from stoker._util.text import printable
from stoker.cli import bench, check, info, pack, preview, run
from stoker.cli.output import Exit, in_flags, tell

_COMMANDS = {
    "run": run,
    "check": check,
    "bench": bench,
    "preview": preview,
    "pack": pack,
    "info": info,
}
_EPILOG = """\
examples:
  stoker run train.py --epochs 90
  stoker check train/
  stoker bench train/
  stoker preview train/ -o sheet.png
  stoker pack train/ train.pack --max-side 512

exit codes:
  0    done
  1    the data has problems, which were listed
  2    wrong arguments, or the work could not be done
  130  interrupted
  141  the output pipe was closed
  143  terminated
"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code. Errors are printed, not raised.

    Args:
        argv: The arguments after the program's name. By default the process's own.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _run(argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.CLOSED_PIPE
    except (OSError, ValueError, KeyError, MemoryError, ImportError) as error:
        tell(f"error: {_cause(error)}")
        return Exit.FAILED
    return code


def _run(argv: Sequence[str] | None) -> int:
    try:
        arguments = _parser().parse_args(argv, argparse.Namespace(owns_process=argv is None))
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(_COMMANDS[arguments.command].run(arguments))
    except SystemExit as stop:
        return int(stop.code or 0)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # The message may quote arguments, which a shell's wildcard fills with file names.
        super().error(printable(message))


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="stoker",
        description="Run training scripts, and check, measure, preview and pack their data.",
        epilog=_EPILOG,
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"stoker {_core.VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        command.add_arguments(
            commands.add_parser(
                name,
                help=command.SUMMARY,
                description=command.SUMMARY,
                epilog=f"examples:\n{command.EXAMPLES}",
                formatter_class=layout,
            )
        )
    return parser


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    tell(f"warning: {in_flags(message)}")


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{os.fsdecode(error.filename)}: {error.strerror}"
    if isinstance(error, KeyError):
        return str(error.args[0])
    return str(error) or type(error).__name__
