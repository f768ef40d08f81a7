"""Stops a loader everywhere, and compares the resumed runs with the one that went on."""

import io
import itertools
import json

import torch

from tests.support import assert_same


def through_torch_save(loader):
    file = io.BytesIO()
    torch.save(loader.state_dict(), file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def through_json(loader):
    text = json.dumps(loader.state_dict())
    assert len(text) < 16_000
    return json.loads(text)


def check_every_stop(build, resume_with=None, epochs=3, save=through_json):
    """Stops after each batch and each epoch, resumes in a new loader, and does both once more."""

    def steps(loader):
        """Batches, with None at the end of each epoch."""
        while True:
            yield from loader
            yield None

    def fresh(state):
        torch.manual_seed(999)
        loader = (resume_with or build)()
        loader.load_state_dict(state)
        return loader

    torch.manual_seed(0)
    original = build()
    run, expected, states = steps(original), [], [save(original)]
    while sum(step is None for step in expected) < epochs:
        expected.append(next(run))
        states.append(save(original))
    for stop, state in enumerate(states[:-1]):
        first = fresh(state)
        assert_same(next(steps(first)), expected[stop])
        second = fresh(save(fresh(save(first))))
        assert_same(
            list(itertools.islice(steps(second), len(expected) - stop - 1)), expected[stop + 1 :]
        )
    return expected
