import sys

import h5py
import numpy as np
import pytest
import torchvision
import zarr

import stoker
from stoker.cli import peer
from stoker.cli.recipes import open_pictures, training_transform
from tests.support import assert_same, run_python

QUICK = ("--seconds", 0.05, "--size", 16, "--batch-size", 4)


@pytest.fixture
def sources(command, folder, tmp_path):
    command("pack", folder, tmp_path / "pack")
    np.save(tmp_path / "rows.npy", np.arange(120, dtype=">f4").reshape(24, 5))
    np.arange(72, dtype=np.int16).tofile(tmp_path / "raw.bin")
    return {
        "folder": [folder],
        "pack": [tmp_path / "pack"],
        "array": [tmp_path / "rows.npy"],
        "raw": [tmp_path / "raw.bin", "--dtype", "int16", "--row-length", 3],
    }


@pytest.mark.parametrize(
    ("kind", "workers"), [("folder", 2), ("pack", 0), ("array", 0), ("raw", 0)]
)
def test_both_loaders_are_measured(command, sources, kind, workers):
    facts = command("bench", *sources[kind], *QUICK, "-j", workers, "--json").json
    assert (facts["samples"], facts["native"], facts["torch_not_measured"]) == (24, True, None)
    rates = facts["samples_per_second"]
    assert rates == {name: sorted(facts["turns"][name])[1] for name in ("stoker", "torch")}
    assert facts["speedup"] == rates["stoker"] / rates["torch"] > 0


@pytest.mark.parametrize("kind", ["folder", "pack"])
def test_torch_does_the_same_work(sources, kind):
    ours = open_pictures(sources[kind][0], training_transform(stoker.transforms, "val", 16), False)
    theirs = peer.pictures(ours, training_transform(torchvision.transforms, "val", 16))
    for row in range(24):
        assert_same(ours[row][0], theirs[row][0])
        assert ours[row][1] == theirs[row][1]


def test_torch_reads_the_same_rows(sources):
    rows = peer.Rows(stoker.open_array(sources["array"][0]))
    assert_same(rows[3], (np.arange(15, 20, dtype=np.float32),))


def test_without_torch(command, folder, monkeypatch):
    assert "--no-torch was given" in command("bench", folder, *QUICK, "--no-torch").out
    monkeypatch.setitem(sys.modules, "torch", None)
    result = command("bench", folder, *QUICK)
    assert (result.code, "torch was not measured: it is not installed" in result.out) == (0, True)


def test_rows_that_torch_cannot_collate(command, tmp_path):
    np.save(tmp_path / "dates.npy", np.zeros((9, 2), "datetime64[s]"))
    facts = command("bench", tmp_path / "dates.npy", *QUICK, "-j", 0, "--json").json
    assert list(facts["samples_per_second"]) == ["stoker"]
    assert "TypeError" in facts["torch_not_measured"]


def test_a_raw_file_needs_its_dtype(command, sources):
    result = command("bench", sources["raw"][0])
    assert (result.code, "dtype" in result.err) == (2, True)


def test_a_missing_library_is_an_error_without_a_traceback(tmp_path):
    h5py.File(tmp_path / "rows.h5", "w").close()
    code = """
        import sys
        sys.modules["h5py"], sys.stderr = None, sys.stdout
        from stoker.cli import main
        print(main(["bench", sys.argv[1]]))
    """
    lines = run_python(code, tmp_path / "rows.h5").splitlines()
    assert lines == ["stoker: error: an HDF5 file needs h5py: pip install h5py", "2"]


def test_a_zarr_store_is_not_taken_for_pictures(command, tmp_path):
    zarr.open_group(tmp_path / "store", mode="w").create_array("x", data=np.ones((9, 2)))
    facts = command("bench", tmp_path / "store", "--key", "x", *QUICK, "-j", 0, "--json").json
    assert (facts["samples"], facts["recipe"], facts["torch_not_measured"]) == (9, None, None)
