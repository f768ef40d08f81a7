import os
import pty
import signal
import termios

import numpy as np
import pytest

import stoker
from tests.support import run_python


@pytest.mark.parametrize("name", ["", "run", "check", "bench", "preview", "pack", "info"])
def test_help_has_examples(command, name):
    result = command(*name.split(), "--help")
    assert result.code == 0
    assert f"examples:\n  stoker {name}" in result.out


@pytest.mark.parametrize(
    "line", ["", "mend", "check", "check . -j 0", "pack a b --max-side -1", "bench a --seconds nan"]
)
def test_wrong_arguments(command, line):
    result = command(*line.split())
    assert (result.code, result.out) == (2, "")
    assert "usage:" in result.err


@pytest.mark.parametrize("line", ["check", "bench", "preview"])
def test_a_wrong_path_is_one_line(command, tmp_path, line):
    missing = command(line, tmp_path / "missing")
    assert missing == (2, "", f"stoker: error: {tmp_path}/missing: No such file or directory\n")
    flat = command(line, tmp_path)
    assert (flat.code, flat.err.count("\n")) == (2, 1)
    assert "has no class folders" in flat.err


def test_info(command):
    facts = command("info", "--json").json
    assert (facts["stoker"], facts["numpy"]) == (stoker.__version__, np.__version__)
    assert 1 <= facts["usable_cores"] <= len(os.sched_getaffinity(0))
    with open("/proc/cpuinfo") as cpu:
        assert ("AVX2" in facts["cpu_simd"]) == ("avx2" in cpu.read().split())
    assert f"usable cores  {facts['usable_cores']}" in command("info").out


def test_only_the_command_imports_tqdm_and_it_leaves_out_torch(folder):
    code = """
        import sys, stoker, stoker.diagnostics.tuning, stoker.datasets.packed
        assert "tqdm" not in sys.modules
        from stoker.cli import main
        assert main(["info"]) == main(["check", sys.argv[1]]) == 0
        print("torch" in sys.modules)
    """
    assert run_python(code, folder).endswith("False")


def test_a_closed_pipe_ends_quietly(start, folder):
    reader, writer = os.pipe()
    os.close(reader)
    process = start("check", folder, stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 141)


def test_a_terminal_gets_a_bar_and_ctrl_c_ends_quietly(start, slow_folder):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    process = start("check", slow_folder, stderr=terminal)
    shown = b""
    while b"/5000" not in shown:
        shown += os.read(screen, 4096)
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[0], process.returncode) == ("", 130)
    os.write(terminal, b"end")
    while not shown.endswith(b"end"):
        shown += os.read(screen, 4096)
    assert b"Traceback" not in shown
    os.close(screen)
    os.close(terminal)


def test_a_terminal_that_knows_only_ascii(start, odd_names):
    process = start("check", odd_names, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    out, err = process.communicate()
    assert (process.returncode, err) == (0, "")
    assert r"\u732b" in out
