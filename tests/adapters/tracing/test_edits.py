"""The loop's edits show when they would under torch: at once without workers, and else later."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils import data

import stoker.torch
from tests.adapters.tracing.kit import COUNT, check, dataset_of, globals_of, numbers

BODY = """
    x = (self.x[i] - self.mean) * self.options["scale"] + CALLS
    x = x if self.transform is None else self.transform(x)
    return x, self.t[i], self.labels[i], self.names[i], self.frame["a"].iloc[i]
"""


def make():
    return dataset_of(
        BODY,
        x=numbers(COUNT, 3),
        t=torch.arange(COUNT),
        mean=np.zeros(3),
        options={"scale": 1},
        transform=None,
        labels=list(range(COUNT)),
        names=list("abcdefghijkl"),
        frame=pd.DataFrame({"a": numbers(COUNT)}),
    )


EDITS = [
    "d.x += 1",
    "d.x = d.x + 1",
    "d.x = d.x.astype('float32')[:, ::-1]",
    "d.t += 1",
    "d.t.data = d.t + 1",
    "d.t.unsqueeze_(1)",
    "d.mean += 1",
    "d.options['scale'] += 1",
    "d.transform = np.sort",
    "d.__dict__ = vars(d) | {'x': d.x + 1}",
    "d.labels.reverse()",
    "d.names.reverse()",
    "d.frame['a'] = d.frame['a'] + 1",
    "d.frame.iloc[:, 0] += 1",
    "d.frame.sort_values('a', inplace=True)",
    "type(d).__getitem__ = lambda self, i: i",
]


def editor(edit):
    return lambda dataset: exec(edit, {"d": dataset, "np": np})


@pytest.mark.parametrize("edit", [*EDITS, "type(d).__getitem__.__globals__['CALLS'] += 1"])
def test_without_workers_an_edit_shows_at_once(edit):
    check(make, step=editor(edit), epochs=2, batch_size=3)


@pytest.mark.parametrize("edit", EDITS)
def test_with_workers_it_shows_in_the_next_epoch(edit):
    options = {"num_workers": 1, "prefetch_factor": 1, "batch_size": 2}
    plan, *_ = check(make, step=editor(edit), epochs=2, **options)
    assert plan.worker_mode == "native"


@pytest.mark.parametrize("edit", EDITS[:-1])
def test_a_batch_that_python_makes_is_from_the_snapshot_too(edit):
    step = editor(edit)
    check(
        lambda: data.Subset(make(), [0, 1, 2, 3, -1, -2]),
        step=lambda subset: step(subset.dataset),
        sampler=range(6),
        num_workers=1,
        batch_size=1,
    )


@pytest.mark.parametrize("edit", ["d.x += 1", "d.transform = np.sort"])
def test_persistent_workers_keep_their_first_snapshot(edit):
    check(make, step=editor(edit), epochs=3, num_workers=1, persistent_workers=True)


def test_persistent_processes_stay_when_the_dataset_becomes_traceable():
    def sorting():
        dataset = make()
        dataset.transform = np.sort
        return dataset

    step = editor("d.transform = None")
    check(sorting, native=False, step=step, epochs=2, num_workers=1, persistent_workers=True)


def test_a_large_writable_array_is_read_in_processes(monkeypatch):
    monkeypatch.setattr("stoker.columns.context.MAX_COLUMN_COPY_BYTES", 100)
    plan, *_ = check(make, step=editor("d.x += 1"), epochs=2, num_workers=2, batch_size=1)
    assert plan.worker_mode == "process" and "workers: processes, since" in str(plan)
    with pytest.raises(ValueError, match="to copy"):
        iter(stoker.torch.DataLoader(make(), num_workers=1, worker_mode="native"))


def test_a_list_of_arrays_is_read_in_processes():
    def rows():
        return dataset_of("return self.rows[i]", rows=list(numbers(COUNT, 2)))

    step = editor("for row in d.rows: row += 1")
    plan, *_ = check(rows, step=step, epochs=2, num_workers=1, batch_size=1)
    assert plan.worker_mode == "process"


@pytest.mark.parametrize(("mode", "workers"), [("r", "native"), ("r+", "native"), ("c", "process")])
def test_a_mapped_file_is_never_copied(tmp_path, mode, workers):
    np.save(tmp_path / "x.npy", numbers(COUNT, 3))

    def mapped():
        return dataset_of("return self.x[i] * 2", x=np.load(tmp_path / "x.npy", mmap_mode=mode))

    plan, *_ = check(mapped, num_workers=1)
    assert (plan.worker_mode, plan.context.copied_bytes) == (workers, 0)


def test_a_frame_on_a_mapped_file_is_not_copied(tmp_path):
    np.save(tmp_path / "x.npy", numbers(COUNT, 3))
    frame = pd.DataFrame(np.load(tmp_path / "x.npy", mmap_mode="r"), copy=False)
    body = "return self.frame.iloc[i, 1]"
    plan, *_ = check(lambda: dataset_of(body, frame=frame), num_workers=1)
    assert (plan.worker_mode, plan.context.copied_bytes) == ("process", 0)


def test_a_setting_in_shared_memory_is_left_to_python():
    def scaled():
        return dataset_of("return i * self.scale.item()", scale=torch.ones(1).share_memory_())

    check(scaled, native=False)


def test_a_loop_that_edits_at_each_step_stops_being_traced(monkeypatch):
    from stoker.adapters.tracing import traced

    traces, record = [], traced.record
    monkeypatch.setattr(traced, "record", lambda *given: traces.append(0) or record(*given))

    def step(dataset):
        globals_of(dataset)["CALLS"] += 1

    check(lambda: dataset_of("return i + CALLS", 200), step=step, batch_size=1)
    assert 1 < len(traces) < 20


def test_a_trace_keeps_no_data_alive():
    dataset = make()
    loader, array = stoker.torch.DataLoader(dataset, 5), weakref.ref(dataset.x)
    assert loader.explain().native and len(list(loader)) == 3
    del dataset, loader
    gc.collect()
    assert array() is None
