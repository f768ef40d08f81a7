import os
import signal
import subprocess
import sys

import pytest
from PIL import Image

import stoker
from tests.support import python_command, run_python


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe.png")
    return tmp_path / "pipe.png"


@pytest.mark.parametrize(
    "wait",
    [
        "pictures[0]",
        "stoker.decode_image(sys.argv[1])",
        "next(iter(stoker.DataLoader(pictures, 2)))",
        "next(iter(stoker.DataLoader(pictures, 2, collate_fn=len, on_error='skip')))",
        "next(iter(stoker.DataLoader(pictures, 2, collate_fn=len, on_error='replace')))",
    ],
)
def test_one_ctrl_c_ends_the_wait_on_a_single_core(pipe, wait):
    code = f"""
        import os, signal, sys, stoker
        os.environ["LOCAL_WORLD_SIZE"] = "9999"
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pictures = stoker.Images(sys.argv[1:] * 2)
        try:
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
    """
    with (
        subprocess.Popen(python_command(code, pipe), stdout=subprocess.PIPE, text=True) as child,
        # This returns once the child has the pipe open.
        open(pipe, "wb"),
    ):
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0] == "interrupted\n"


def test_the_next_epoch_does_not_wait_for_a_thread_that_timed_out(pipe):
    loader = stoker.DataLoader(stoker.Images([pipe] * 3), num_workers=1, timeout=0.05)
    abandoned = iter(loader)
    with open(pipe, "wb"):
        with pytest.raises(RuntimeError, match="timed out"):
            next(abandoned)
        pipe.unlink()
        Image.new("RGB", (2, 2)).save(pipe)
        loader.timeout = 60
        assert len(list(loader)) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="leases are Linux's")
def test_a_signal_ends_the_wait_for_a_leased_file(tmp_path):
    Image.new("L", (2, 2), 9).save(path := tmp_path / "a.png")
    code = """
        import fcntl, os, signal, sys, stoker
        pictures = stoker.Images(sys.argv[1:])
        holder = os.open(sys.argv[1], os.O_RDWR)
        # The kernel sends SIGIO once the read is waiting. The note shows that the core saw it.
        signal.signal(signal.SIGIO, signal.default_int_handler)
        fcntl.fcntl(holder, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        try:
            pictures[0]
        except KeyboardInterrupt as interrupt:
            print(*interrupt.__notes__)
    """
    assert "a.png" in run_python(code, path)


@pytest.mark.skipif(sys.platform != "linux", reason="leases are Linux's")
def test_making_a_dataset_does_not_wait_out_a_lease(tmp_path):
    Image.new("L", (2, 2), 9).save(path := tmp_path / "a.png")
    code = """
        import fcntl, os, signal, sys, stoker
        holder = os.open(sys.argv[1], os.O_RDWR)
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        fcntl.fcntl(holder, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        stoker.Images(sys.argv[1:])
        # The lease is still in force, so the kernel has not had to end it.
        try:
            os.open(sys.argv[1], os.O_RDONLY | os.O_NONBLOCK)
        except BlockingIOError:
            print("leased")
    """
    assert "leased" in run_python(code, path)
