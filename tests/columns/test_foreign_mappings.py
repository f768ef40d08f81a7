"""Files that the user's own code has mapped, and that are then cut short."""

import sys

import pytest

from tests.support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds files through /proc")

SETUP = """
        import faulthandler, mmap, os, signal, sys, numpy as np, stoker
        path = sys.argv[1]
        np.ones(1 << 18, "u1").tofile(path)

        def mapped(**options):
            with open(path, "r+b") as file:
                return np.frombuffer(mmap.mmap(file.fileno(), 0, **options), "u1")

        def report(batches):
            try:
                for batch in batches:
                    assert np.all(batch), "zeros were read"
            except OSError as error:
                print(error)
"""
CUT = "ones.bin: the file was truncated"


@pytest.mark.parametrize("size", [0, 100_001, (1 << 18) - 1])
def test_a_cut_anywhere_in_any_kind_of_mapping(tmp_path, size):
    code = f"""{SETUP}
        rows = [
            mapped().reshape(-1, 64),
            mapped(access=mmap.ACCESS_COPY).reshape(-1, 64)[::-1],
            mapped().reshape(64, -1).T,
            np.memmap(path, mode="c").reshape(-1, 64),
            np.memmap(path, mode="r").reshape(-1, 64),
        ]
        columns = [stoker.ArrayDataset(each).columns[0] for each in rows]
        columns += [columns[0].astype("f4"), stoker.Windows(mapped(), 32)]
        columns += [stoker.Images(mapped().reshape(-1, 8, 8))]
        epochs = [iter(stoker.DataLoader(column, 50)) for column in columns]
        os.truncate(path, {size})
        for epoch in epochs:
            report(epoch)
    """
    assert run_python(code, tmp_path / "ones.bin").count(CUT) == 8


def test_tensors(tmp_path):
    pytest.importorskip("torch")
    code = f"""{SETUP}
        import torch
        torch.save(torch.ones(1 << 18), path)
        tensors = [
            torch.load(path, mmap=True),
            torch.from_file(path, shared=False, size=1 << 18, dtype=torch.uint8),
            torch.from_numpy(np.memmap(path)),
        ]
        datasets = [stoker.ArrayDataset(tensor) for tensor in tensors]
        os.truncate(path, 0)
        for dataset in datasets:
            report(stoker.DataLoader(dataset, 8))
    """
    assert run_python(code, tmp_path / "ones.bin").count(CUT) == 3


def test_offsets_and_samples_that_python_code_returns(tmp_path):
    code = f"""{SETUP}
        np.arange(5000).tofile(path)
        sequences = stoker.Ragged(np.ones(4999), mapped().view("i8"))
        views = list(mapped().reshape(-1, 100))
        os.truncate(path, 0)
        report(stoker.DataLoader(sequences, 8))
        report(stoker.DataLoader(views, 8))
    """
    assert run_python(code, tmp_path / "ones.bin").count("the file was truncated") == 2


def test_the_users_mapping_works_again_once_the_file_is_whole(tmp_path):
    code = f"""{SETUP}
        array = mapped().reshape(-1, 64)
        loader = stoker.DataLoader(stoker.ArrayDataset(array), 500)
        os.truncate(path, 0)
        report(loader)
        np.full(1 << 18, 7, "u1").tofile(path)
        print(array.min(), min(batch.min() for (batch,) in loader))
    """
    output = run_python(code, tmp_path / "ones.bin")
    assert CUT in output and output.endswith("7 7")


@pytest.mark.parametrize(
    "install",
    [
        "faulthandler.enable()",
        "signal.signal(signal.SIGBUS, lambda *_: None)",
        "signal.signal(signal.SIGBUS, signal.SIG_DFL)",
    ],
)
def test_a_handler_that_is_installed_in_the_middle_of_a_batch(tmp_path, install):
    code = f"""{SETUP}
        from PIL import Image
        Image.new("L", (1, 1), 1).save(picture := path + ".png")
        os.mkfifo(pipe := path + ".pipe")
        row = mapped(access=mmap.ACCESS_READ).reshape(1, -1)
        dataset = stoker.ArrayDataset(stoker.Images([pipe]), row)
        batches = iter(stoker.DataLoader(dataset, num_workers=1))
        # The thread has begun the batch, and reads the array once the pipe is closed.
        with open(pipe, "wb") as writer, open(picture, "rb") as reader:
            {install}
            os.truncate(path, 0)
            writer.write(reader.read())
        report(batches)
    """
    assert CUT in run_python(code, tmp_path / "ones.bin")


def test_a_file_that_is_cut_before_workers_get_their_snapshot(tmp_path):
    code = f"""{SETUP}
        loader = stoker.DataLoader(stoker.ArrayDataset(mapped().reshape(-1, 64)), 8, num_workers=1)
        os.truncate(path, 0)
        report(loader)
    """
    assert CUT in run_python(code, tmp_path / "ones.bin")
