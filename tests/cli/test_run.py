import os
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.adapters.frameworks.launching import LAUNCHES

OBSERVER = """
    import atexit, os, sys
    atexit.register(print, "at exit")
    print(sys.argv, sys.path, __name__, __file__, __spec__ and __spec__.name, sorted(globals()))
    print(sys.flags.optimize, sys.stdout.write_through, "numpy" in sys.modules, input())
    print(os.environ.get("CUSTOMIZED"))
    def fail():
        raise KeyError("lost")
    fail() if "fail" in sys.argv else sys.exit(7)
"""
FAMILY = """
    import os, subprocess, sys

    class Report:
        def __len__(self):
            return 1

        def __getitem__(self, index):
            return owner()

    def owner():
        import torch
        return torch.utils.data.DataLoader.__module__.split(".")[0]

    if __name__ == "__main__":
        os.environ["OMP_NUM_THREADS"] = "2"
        os.environ.pop("MKL_NUM_THREADS", None)
        import stoker.adapters.torch, torch
        if sys.argv[1:]:
            sys.exit(print("again", owner()))
        print("threads", torch.get_num_threads() == min(2, os.cpu_count()), flush=True)
        for method in ("spawn", "forkserver"):
            options = dict(num_workers=1, multiprocessing_context=method, persistent_workers=True)
            loader = torch.utils.data.DataLoader(Report(), None, **options)
            print(method, *loader, *loader, flush=True)
        subprocess.run([sys.executable, os.path.abspath(__file__), "again"], cwd="/")
        subprocess.run([sys.executable, "unrelated.py"])
"""
UNRELATED = """
    import multiprocessing, sys

    def report():
        import torch
        print("unrelated", "stoker" in sys.modules)

    if __name__ == "__main__":
        multiprocessing.get_context("spawn").Process(target=report).start()
"""


def write(path, code):
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(code))


def python(*arguments, cwd, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    done = subprocess.run(
        command, cwd=cwd, env=environment, input="typed\n", capture_output=True, text=True
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ("", "work/train.py --explain -m -h -- --version"),
        ("-u -O", "work/train.py fail"),
        ("", "-m work.train fail --help"),
        ("", "-m work"),
        ("", "-m work.missing"),
    ],
)
def test_a_program_sees_and_does_what_it_would_under_python(tmp_path, flags, line):
    write(tmp_path / "work" / "train.py", OBSERVER)
    write(tmp_path / "work" / "__main__.py", OBSERVER)
    write(tmp_path / "site" / "sitecustomize.py", "import os; os.environ['CUSTOMIZED'] = 'yes'")
    paths = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    expected = python(*flags.split(), *line.split(), cwd=tmp_path, PYTHONPATH=paths)
    found = python(
        *flags.split(), "-m", "stoker", "run", *line.split(), cwd=tmp_path, PYTHONPATH=paths
    )
    assert found == expected
    assert found[1].endswith("typed\nyes\nat exit\n") or "No module named work.missing" in found[2]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_as_it_ends_python(start, tmp_path, number):
    write(tmp_path / "wait.py", "import time\nprint(flush=True)\nwhile True: time.sleep(0.01)")
    process = start("run", tmp_path / "wait.py")
    process.stdout.readline()
    process.send_signal(number)
    errors = process.communicate()[1]
    assert process.returncode == -number
    assert errors.count("File ") == (number == signal.SIGINT)


def test_called_as_a_function_it_returns(command, tmp_path):
    write(tmp_path / "train.py", "raise SystemExit(5)")
    assert command("run", "--", tmp_path / "train.py").code == 5
    missing = tmp_path / "missing.py"
    assert command("run", missing) == (
        2,
        "",
        f"stoker: error: {missing}: No such file or directory\n",
    )
    assert "name a script" in command("run", "--explain").err


@pytest.mark.parametrize(
    ("launcher", "advice"),
    [("python", "in: stoker run"), ("python3.12", "in: stoker run"), ("torchrun", "-m stoker run")],
)
def test_a_launcher_in_the_place_of_the_script(command, launcher, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = command("run", launcher, "train.py")
    assert (result.code, advice in result.err) == (2, True)


@LAUNCHES
def test_it_reaches_the_scripts_own_processes_and_no_others(tmp_path):
    write(tmp_path / "train.py", FAMILY)
    write(tmp_path / "unrelated.py", UNRELATED)
    line = ["-m", "stoker", "run", "--explain", "train.py"]
    code, output, errors = python(*line, cwd=tmp_path, OMP_NUM_THREADS="1")
    assert code == 0, errors
    assert output.splitlines() == [
        "threads True",
        "spawn stoker stoker",
        "forkserver stoker stoker",
        "again stoker",
        "unrelated False",
    ]
    assert errors.count("stoker: loader of Report: Python, in 1 worker process\n") == 2
