"""One round of scripts/soak.py passes, and does not if the loader is faulty."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the soak needs Linux")

SOAK = Path(__file__).parents[2] / "scripts" / "soak.py"
ONE_ROUND = ["--minutes", "0", "--faces", "numpy", "--data", "routes"]


@pytest.fixture
def soak(script):
    def run(fault=""):
        source = f"""
        sys.path.insert(0, {str(SOAK.parent)!r})
        import soak
        from stoker.loader.iterator import LoaderIterator
        if __name__ == "__main__":
            soak.SETTLE_SECONDS = {0 if fault else "soak.SETTLE_SECONDS"}
            real = LoaderIterator.__next__
            {fault}
            soak.main()
        """
        process = script(source, *ONE_ROUND)
        return "".join(process.communicate(timeout=150)), process.returncode

    return run


def test_a_round_passes(soak):
    output, code = soak()
    assert code == 0, output
    for way in ("broken_off", "forked", "killed", "overlapped", "whole"):
        assert way in output.splitlines()[-1]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (
            "LoaderIterator.__next__ = lambda epoch: real(epoch) and real(epoch)",
            "an epoch with 0 errors",
        ),
        ("soak.Abuse.run = lambda *_: os.pipe()", "descriptors grew"),
    ],
    ids=["lost batches", "leak"],
)
def test_a_fault_is_noticed(soak, fault, complaint):
    output, code = soak(fault)
    assert code == 1
    assert complaint in output
