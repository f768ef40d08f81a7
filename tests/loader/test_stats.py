import numpy as np
import pytest

import stoker


def test_a_slow_sampler_is_not_blamed_on_the_samples(clock):
    def slowly():
        clock.advance(1000)
        yield from range(4)

    list(loader := stoker.DataLoader(np.arange(4), 2, sampler=slowly()))
    assert "not for samples but for the sampler" in loader.stats().verdict


def test_a_busy_loop_clears_the_loader(clock):
    for _ in (loader := stoker.DataLoader(np.arange(6), 2)):
        clock.advance(1)
    assert "not the bottleneck" in loader.stats().verdict
    assert loader.stats().seconds == pytest.approx(2)
