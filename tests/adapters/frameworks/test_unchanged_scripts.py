import json

import pytest

from tests.adapters.frameworks.launching import LAUNCHES, ROOT, run_python, torchrun

pytestmark = LAUNCHES
SCRIPT = ROOT / "tests/adapters/frameworks/on_ranks/unchanged.py"


@pytest.mark.parametrize(("job", "ranks"), [("timm and trainer", 1), ("lightning", 2)])
def test_the_losses_are_those_of_plain_python(folder, tmp_path, job, ranks):
    run_python(SCRIPT, job, folder, "torch", cwd=tmp_path)
    run_python("-m", "stoker", "run", SCRIPT, job, folder, "stoker", cwd=tmp_path)
    for rank in range(ranks):
        reports = [
            json.loads((tmp_path / f"{name}{rank}.json").read_text())
            for name in ("stoker", "torch")
        ]
        for ours, theirs in zip(*reports, strict=True):
            assert ours["losses"] == theirs["losses"]
            assert ours["batches of stoker"] == len(set(ours["losses"])) == 12 // ranks
            assert theirs["batches of stoker"] is None
        # The Trainer's runs on text.
        assert all(ours["native"] for ours in reports[0][3:])


@pytest.mark.parametrize("is_outside", [True, False])
def test_torchruns_ranks_get_stokers_loader(tmp_path, is_outside):
    # Here it is Accelerate that imports torch.
    code = """import accelerate, os, torch
loader = accelerate.data_loader.prepare_data_loader(torch.utils.data.DataLoader([1], cache="1MB"))
os.write(1, f"{loader.cache} ".encode())
"""
    (tmp_path / "train.py").write_text(code)
    if is_outside:
        output = torchrun("-m", "stoker", "run", "train.py", cwd=tmp_path)
    else:
        output = torchrun("train.py", cwd=tmp_path, launcher=["-m", "stoker", "run"])
    assert output.split() == ["1MB"] * 2
