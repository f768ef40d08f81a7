"""Tensors that move to shared memory while the core reads them."""

import gc
import weakref

import numpy as np
import pytest
import torch

from stoker.columns import tensor_storage
from stoker.torch import DataLoader, TensorDataset
from tests.support import run_python

pytestmark = pytest.mark.skipif(
    not tensor_storage.CAN_OUTLAST_SHARING, reason="this torch frees the old memory regardless"
)


@pytest.mark.parametrize(
    ("dataset", "move"),
    [
        ("TensorDataset(rows)", "rows.share_memory_()"),
        ("stoker.ArrayDataset(rows)", "rows[1].share_memory_()"),
        ("TensorDataset(rows)", "ForkingPickler.dumps(rows)"),
        ("TensorDataset(rows)", "set_sharing_strategy('file_system'); rows.share_memory_()"),
        (
            "TensorDataset(rows.share_memory_())",
            "set_sharing_strategy('file_system'); rows.untyped_storage().share_memory_()",
        ),
    ],
)
def test_the_old_memory_lasts_while_threads_read_ahead(dataset, move):
    code = f"""
        from multiprocessing.reduction import ForkingPickler
        import stoker, torch
        from stoker.torch import DataLoader, TensorDataset
        from torch.multiprocessing import set_sharing_strategy

        # Too large to be copied at iter(), and read for much longer than a move takes.
        rows = torch.arange(40.0)[:, None].repeat(1, 450_000)
        order = list(range(40)) * 25
        options = dict(sampler=order, num_workers=1, prefetch_factor=25, worker_mode="native")
        batches = iter(DataLoader({dataset}, 40, **options))
        {move}
        assert rows.is_shared()
        rows[:, 0] = -1
        for _ in range(2):
            print(torch.equal(next(batches)[0], rows))
    """
    assert run_python(code).split() == ["True", "True"]


def test_the_old_memory_is_freed_with_its_last_reader():
    source = np.ones((8, 100), np.float32)
    memory, rows = weakref.ref(source), torch.from_numpy(source)
    del source
    batches = iter(DataLoader(TensorDataset(rows)))
    rows.share_memory_()
    assert memory() is not None
    del batches
    gc.collect()
    assert memory() is None
    assert rows.sum() == 800


def test_nothing_is_left_on_the_tensor():
    rows = torch.ones(8, 100)
    list(DataLoader(TensorDataset(rows)))
    gc.collect()
    assert vars(rows.untyped_storage()) == vars(rows) == {}


def test_a_shared_tensor_stays_where_it_is():
    rows = torch.ones(8, 100).share_memory_()
    address, batches = rows.data_ptr(), iter(DataLoader(TensorDataset(rows)))
    rows.untyped_storage().share_memory_()
    assert rows.data_ptr() == address
    assert len(list(batches)) == 8
