import re

import pytest

from tests.adapters.frameworks.launching import LAUNCHES, ROOT, run_python, torchrun

pytestmark = LAUNCHES


@pytest.mark.parametrize(
    ("script", "launch"),
    [("classifier.py", run_python), ("classifier_ddp.py", torchrun), ("jax_loop.py", run_python)],
)
def test_the_example_learns_on_a_native_loader(script, launch, tmp_path):
    output = launch(ROOT / "examples" / script, cwd=tmp_path)
    assert output.startswith("Native"), output
    assert float(re.findall(r"accuracy (\S+)", output)[-1]) > 0.9, output


def test_the_segmentation_example_learns_on_a_native_loader(tmp_path):
    output = run_python(ROOT / "examples" / "segmentation.py", cwd=tmp_path)
    assert output.startswith("Native"), output
    scores = list(map(float, re.findall(r"mean IoU (\S+)", output)))
    assert scores[0] < 0.5 and scores[-1] > 0.9, output


def test_the_language_model_is_killed_and_goes_on_with_another_number_of_ranks(tmp_path):
    output = run_python(ROOT / "examples" / "language_model.py", cwd=tmp_path)
    assert output.startswith("Native"), output
    assert "killed after step 35\n3 ranks start after step 30\n" in output, output
    assert re.search(r"sum to (\d+), and the mixture's to \1\n", output), output
    losses = list(map(float, re.findall(r"loss (\S+)", output)))
    assert len(losses) == 8 and losses[-1] < 1 < losses[0], output
