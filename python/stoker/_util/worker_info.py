"""What a dataset can learn about the worker that runs it."""

import itertools
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from stoker._util.ranks import resolve_rank
from stoker._util.resharding import refuse_second_split

T = TypeVar("T")


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any = field(repr=False)


class _Process:
    worker: WorkerInfo | None = None


class _Thread(threading.local):
    worker: WorkerInfo | None = None


_thread = _Thread()


def enter_worker_process(info: WorkerInfo) -> None:
    _Process.worker = info
    _thread.worker = None


def enter_worker_thread(info: WorkerInfo) -> None:
    _thread.worker = info


def torch_worker_info() -> Any:
    ask = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return ask and ask()


def get_worker_info() -> WorkerInfo | None:
    """The current worker's `id`, `num_workers`, `seed` and `dataset`, or None outside workers.

    It answers in torch's workers too.
    """
    return _thread.worker or _Process.worker or torch_worker_info()


def shard(
    iterable: Iterable[T], *, num_replicas: int | None = None, rank: int | None = None
) -> Iterator[T]:
    """The current worker's share of a stream, for use in an `IterableDataset.__iter__`.

    Args:
        iterable: The whole stream. Its items are dealt out in turn.
        num_replicas, rank: Given either, the items are first dealt out over the ranks. The other
            of the two is detected as `DistributedSampler` does it.

    Raises:
        ValueError: `rank` is out of range, or the missing one of the two cannot be detected.
    """
    items = iter(iterable)
    if num_replicas is not None or rank is not None:
        rank, num_replicas = resolve_rank(rank, num_replicas)
        refuse_second_split("shard with a rank", num_replicas)
        items = itertools.islice(items, rank, None, num_replicas)
    worker = get_worker_info()
    return items if worker is None else itertools.islice(items, worker.id, None, worker.num_workers)
