import datasets
import pytest
from torch.utils import data

from stoker.torch import DataLoader
from tests.adapters.frameworks.launching import (
    LAUNCHES,
    assert_as_torch,
    assert_refused,
    assert_seen_once,
    reports_of,
)

pytestmark = LAUNCHES
STAGES = pytest.mark.parametrize("stage", ["uninstalled", "installed"])


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    return reports_of("hugging_face", tmp_path_factory.mktemp("ranks"))


def test_without_install_accelerate_builds_torchs_loader(reports):
    for ours, theirs in zip(reports["uninstalled"], reports["prepare torch"], strict=True):
        assert ours["epochs"] == theirs["epochs"]
        assert not ours["native"]


@pytest.mark.parametrize("framework", ["prepare", "trainer"])
def test_after_install_each_rank_gets_torchs_indices_natively(reports, framework):
    assert_as_torch(reports, framework)


def test_after_install_batches_are_skipped_as_in_torch(reports):
    for ours, theirs in zip(reports["skip stoker"], reports["skip torch"], strict=True):
        assert ours["epochs"] == theirs["epochs"]
        assert len(ours["epochs"][0]) == ours["samples"] // 2 - 8
        assert ours["native"]


@pytest.mark.parametrize("case", ["prepare", "skip"])
def test_a_rebuilt_loader_keeps_its_options(reports, case):
    assert all(rank["kept options"] for rank in reports[f"{case} stoker"])


@STAGES
@pytest.mark.parametrize("case", ["lazy", "buckets", "stream"])
def test_what_accelerate_splits_gives_each_sample_once(reports, stage, case):
    assert_seen_once(reports[f"{stage} {case}"])


@STAGES
@pytest.mark.parametrize(
    ("case", "advice"),
    [
        ("distributed", "Leave the split to Accelerate"),
        ("blocks, split", "Leave the split to Accelerate"),
        ("stream, split", "Leave the split to Accelerate"),
        ("short buckets", "drop_last=True"),
    ],
)
def test_what_would_lose_samples_is_refused(reports, stage, case, advice):
    assert_refused(reports[f"{stage} {case}"], advice)


def test_one_ranks_share_of_a_stream_is_not_dispatched(reports):
    assert_refused(reports["dispatched"][:1], "Leave the split to Accelerate")


def test_two_workers_share_an_iterable_dataset():
    stream = datasets.Dataset.from_dict({"index": range(40)}).to_iterable_dataset(num_shards=4)
    ours, theirs = (
        [batch["index"].tolist() for batch in kind(stream, 4, num_workers=2)]
        for kind in (DataLoader, data.DataLoader)
    )
    assert ours == theirs
    assert sorted(index for batch in ours for index in batch) == list(range(40))
