"""Installs stoker's loader when the program of `stoker run` imports torch.

Python runs this file at the start of that program and of each Python process below it. Those may
be unrelated, and of another version, so it needs only the standard library and decides for each.
"""

from __future__ import annotations

import importlib
import json
import os
import sys

# Holds a JSON object: the `program` and the `prefix` of its interpreter, whether to `explain`, and
# what the nearest Python process above has noted of itself: `is_active` and `torchrun_id`.
VARIABLE = "STOKER_RUN"
FOLDER = os.path.dirname(os.path.abspath(__file__))


def program_name(target: str, is_module: bool) -> str:
    """The same text for each way to name one script or module."""
    if not is_module:
        return os.path.realpath(target)
    return "-m " + (target[: -len(".__main__")] if target.endswith(".__main__") else target)


def _belongs_to_run(run: dict[str, object]) -> bool:
    if run["prefix"] != sys.prefix:
        return False
    # The script, or the word after -m or -c, which `sys.argv` does not hold yet.
    target = sys.orig_argv[-len(sys.argv)]
    if sys.argv[0] == "-c":
        return bool(run["is_active"]) and "from multiprocessing." in target
    is_new_rank = os.environ.get("TORCHELASTIC_RUN_ID") not in (None, run["torchrun_id"])
    is_same = program_name(target, sys.argv[0] == "-m") == run["program"]
    return is_same or (is_new_rank and bool(run["is_active"]))


def _install_with_torch(explain: bool) -> None:
    from importlib import util

    def install() -> None:
        from stoker.torch import everywhere, frameworks

        frameworks.install(everywhere=True)
        if explain:
            everywhere.print_plans()

    # By its path, since importing stoker would load NumPy before the script has set it up.
    path = os.path.join(FOLDER, os.pardir, os.pardir, "_util", "import_hooks.py")
    spec = util.spec_from_file_location("_stoker_import_hooks", path)
    assert spec is not None and spec.loader is not None
    hooks = util.module_from_spec(spec)
    spec.loader.exec_module(hooks)
    hooks.after_import("torch", install, outside="stoker")


def _run_hidden_sitecustomize() -> None:
    """Run the file of this name that Python would have found otherwise, if there is one."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


def _start() -> None:
    if VARIABLE in os.environ:
        run = json.loads(os.environ[VARIABLE])
        is_active = _belongs_to_run(run)
        run.update(is_active=is_active, torchrun_id=os.environ.get("TORCHELASTIC_RUN_ID"))
        os.environ[VARIABLE] = json.dumps(run)
        if is_active:
            _install_with_torch(run["explain"])
    _run_hidden_sitecustomize()


if __name__ == "sitecustomize":
    _start()
