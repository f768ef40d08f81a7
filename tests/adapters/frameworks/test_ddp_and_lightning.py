import pytest

from tests.adapters.frameworks.launching import (
    LAUNCHES,
    assert_as_torch,
    assert_refused,
    assert_seen_once,
    reports_of,
)

pytestmark = LAUNCHES
LIGHTNING = pytest.mark.parametrize("framework", ["trainer", "fabric"])


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    return reports_of("ddp_and_lightning", tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize("framework", ["ddp", "trainer", "fabric"])
def test_each_rank_gets_torchs_indices_natively(reports, framework):
    assert_as_torch(reports, framework)


@LIGHTNING
def test_a_rebuilt_loader_keeps_its_options(reports, framework):
    assert all(rank["kept options"] for rank in reports[f"{framework} stoker"])


@LIGHTNING
@pytest.mark.parametrize("case", ["distributed", "lazy", "blocks, split", "buckets, split"])
def test_stokers_samplers_give_each_sample_once(reports, framework, case):
    ranks = reports[f"{framework} {case}"]
    assert_seen_once(ranks)
    assert all(rank["native"] and rank["epochs"][0] != rank["epochs"][1] for rank in ranks)


@LIGHTNING
def test_a_sharded_stream_gives_each_sample_once(reports, framework):
    assert_seen_once(reports[f"{framework} stream"])


@LIGHTNING
@pytest.mark.parametrize("case", ["blocks, split twice", "buckets, rebuilt"])
def test_what_would_lose_samples_is_refused(reports, framework, case):
    assert_refused(reports[f"{framework} {case}"], "use_distributed_sampler=False")
