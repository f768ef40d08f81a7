"""The loaders that each rank hands to a framework, and the report of what came out."""

import json
import os
from pathlib import Path

import torch
from torch.utils import data

import stoker
import stoker.torch
from tests.support import PREFER_FORK

# Each worker of a fork server would import the frameworks anew.
exec(PREFER_FORK)

SAMPLES = 48
RANK = int(os.environ["RANK"])
ROWS = data.TensorDataset(torch.arange(SAMPLES))
LENGTHS = [1 + index % 7 for index in range(SAMPLES)]
FACES = {"stoker": stoker.torch, "torch": data}
# Every kind of loader option that a framework has to carry over.
OPTIONS = {"worker_mode": "native", "on_error": "replace", "max_errors": 3}


class Stream(stoker.IterableDataset):
    def __init__(self, **share):
        self.share = share

    def __iter__(self):
        return ((index,) for index in stoker.shard(range(SAMPLES), **self.share))


def shuffled(face):
    return face.DataLoader(ROWS, 4, True, num_workers=1, **OPTIONS if face is stoker.torch else {})


def sampled(sampler):
    if isinstance(sampler, stoker.BucketBatchSampler):
        return stoker.torch.DataLoader(ROWS, batch_sampler=sampler)
    return stoker.torch.DataLoader(ROWS, 4, sampler=sampler)


def streamed(**share):
    return stoker.torch.DataLoader(Stream(**share), 4, num_workers=2)


def two_epochs(loader):
    return [[index for (batch,) in loader for index in batch.tolist()] for _ in range(2)]


class Report(dict):
    def record(self, name, run, *arguments):
        """`run` gives the indices of each epoch, and the loader that the framework really used."""
        torch.manual_seed(0)
        try:
            epochs, loader = run(*arguments)
        except ValueError as refusal:
            self[name] = {"refusal": str(refusal)}
            return
        is_stokers = issubclass(type(loader), stoker.torch.DataLoader)
        self[name] = {
            "samples": SAMPLES,
            "epochs": epochs,
            "native": is_stokers and loader.explain().native and loader.stats().samples > 0,
            "kept options": all(getattr(loader, key, None) == OPTIONS[key] for key in OPTIONS),
        }

    def save(self):
        Path(f"{RANK}.json").write_text(json.dumps(self))
        torch.distributed.barrier()
