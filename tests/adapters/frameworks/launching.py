"""Runs scripts as a user would, alone or on two gloo ranks on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
# Each launch imports the frameworks afresh, in up to three processes.
LAUNCHES = pytest.mark.timeout(600)


def run_python(*arguments, cwd):
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "HF_HUB_OFFLINE": "1",
        "JAX_PLATFORMS": "cpu",
        # OpenMP's threads spin, which is very slow on a busy machine.
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=cwd, env=environment, **pipes) as process:
        try:
            output, errors = process.communicate()
        finally:
            # Unlike a kill, this lets torchrun take its ranks along if the test times out.
            process.terminate()
    assert process.returncode == 0, errors
    return output


def torchrun(*arguments, cwd, launcher=()):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    return run_python(
        *launcher,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        *address,
        *arguments,
        cwd=cwd,
    )


def reports_of(module, folder):
    """What the two ranks of a module in `on_ranks` saw: a pair for each name."""
    torchrun("-m", f"tests.adapters.frameworks.on_ranks.{module}", cwd=folder)
    first, second = (json.loads((folder / f"{rank}.json").read_text()) for rank in range(2))
    return {name: (first[name], second[name]) for name in first}


def assert_as_torch(reports, name):
    for ours, theirs in zip(reports[f"{name} stoker"], reports[f"{name} torch"], strict=True):
        assert ours["epochs"] == theirs["epochs"]
        assert ours["native"]
    assert_seen_once(reports[f"{name} stoker"])


def assert_seen_once(ranks):
    for first, second in zip(*(rank["epochs"] for rank in ranks), strict=True):
        assert len(first) == len(second)
        assert sorted(first + second) == list(range(ranks[0]["samples"]))


def assert_refused(ranks, advice):
    for rank in ranks:
        assert advice in rank["refusal"]
