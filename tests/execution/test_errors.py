"""Exceptions in a worker reach the loop, and the epoch goes on."""

import contextlib
import gc
import json
import sysconfig
import threading

import pytest

import stoker
from tests.execution import kit


def failing_at_three(make_error):
    def sample(index):
        if index == 3:
            raise make_error()
        return index

    return kit.Calls(8, sample)


def error_of(dataset, **options):
    before, error, *after = kit.results(iter(kit.loader(dataset, 2, **options)))
    assert (before, after) == ([0, 1], [[4, 5], [6, 7]])
    return error


class TwoArgumentsError(Exception):
    def __init__(self, path, line):
        super().__init__(f"broken {path}:{line}")
        self.line = line


class FormattingError(Exception):
    def __init__(self, what):
        super().__init__(f"broken {what}")


class LockedError(Exception):
    def __init__(self):
        super().__init__("broken lock")
        self.lock = threading.Lock()


class FixedTextError(Exception):
    def __str__(self):
        return "broken"


@pytest.mark.parametrize(
    "make",
    [
        lambda: ValueError("broken"),
        lambda: KeyError("broken"),
        lambda: FileNotFoundError(2, "broken", "a.jpg"),
        lambda: UnicodeDecodeError("utf-8", b"x", 0, 1, "broken"),
        lambda: json.JSONDecodeError("broken", "{", 1),
        lambda: ImportError("broken"),
        lambda: TwoArgumentsError("a", 7),
        lambda: FormattingError("once"),
        LockedError,
        lambda: ValueError("broken", threading.Lock()),
    ],
    ids=lambda make: type(make()).__name__,
)
def test_the_type_is_kept_with_the_index_and_the_traceback(mode, make):
    error = error_of(failing_at_three(make), **mode)
    assert type(error) is type(make())
    assert "broken" in str(error).splitlines()[0]
    assert "broken broken" not in str(error)
    for part in ("sample 3", "worker 1", "\nTraceback", "raise make_error()"):
        assert part in str(error)
    for name in ("errno", "filename", "line", "pos"):
        assert getattr(error, name, None) == getattr(make(), name, None)


def test_a_fixed_message_gets_the_traceback_as_a_note(mode):
    error = error_of(failing_at_three(FixedTextError), **mode)
    assert (type(error), str(error), error.args) == (FixedTextError, "broken", ())
    assert "raise make_error()" in error.__notes__[-1]


def test_a_type_that_cannot_be_rebuilt_keeps_its_message(process_mode):
    class LocalError(Exception):
        pass

    error = error_of(failing_at_three(lambda: LocalError("broken")), **process_mode)
    assert type(error) is RuntimeError
    assert "LocalError: broken" in str(error).splitlines()[0]


def test_stop_iteration_is_an_error(mode):
    error = error_of(failing_at_three(StopIteration), **mode)
    assert type(error) is RuntimeError
    assert "StopIteration was raised while loading sample 3" in str(error)


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (threading.Lock, TypeError, "batch must be pickled"),
        (Unloadable, RuntimeError, "could not be unpickled"),
    ],
)
def test_a_batch_that_does_not_survive_pickling(process_mode, make, kind, words):
    def collate(indices):
        return [kit.picture(0), make()] if 3 in indices else stoker.default_collate(indices)

    error = error_of(kit.Calls(8), collate_fn=collate, **process_mode)
    assert type(error) is kind
    assert words in str(error)


def test_a_samplers_error_waits_for_its_turn(mode):
    def indices():
        yield from range(3)
        raise LookupError("no more")

    *batches, error = kit.results(
        iter(kit.loader(kit.Calls(8), sampler=kit.Stream(indices), **mode))
    )
    assert batches == [[0], [1], [2]]
    assert type(error) is LookupError


def test_an_index_that_cannot_be_pickled(process_mode):
    loader = kit.loader(kit.Calls(8), sampler=[0, threading.Lock(), 2], **process_mode)
    before, error, after = kit.results(iter(loader))
    assert (before, type(error), after) == ([0], TypeError, [2])


@pytest.mark.parametrize("dataset", [kit.Calls(2), kit.Stream(lambda: range(9))])
def test_a_failing_hook_fails_its_workers_batches(mode, dataset):
    errors = kit.results(iter(kit.loader(dataset, worker_init_fn=lambda _: 1 / 0, **mode)))
    assert list(map(type, errors)) == [ZeroDivisionError] * 2


def test_a_failing_stream_leaves_the_others_running(mode):
    def stream():
        yield kit.worker_id(0)
        yield 5 // kit.worker_id(0)
        yield 6

    found = kit.results(iter(kit.loader(kit.Stream(stream), **mode)))
    assert type(found.pop(2)) is ZeroDivisionError
    assert found == [[0], [1], [5], [6]]


def test_an_error_does_not_keep_the_workers_alive():
    pids = []
    with pytest.raises(ZeroDivisionError):
        for batch in kit.loader(kit.Calls(9, lambda index: kit.process_id(1 // (2 - index)))):
            pids.append(batch.item())
    assert len(pids) == 2
    assert not any(map(kit.is_running, pids))


def test_a_dataset_that_cannot_reach_a_spawned_worker(output_of):
    output_of(
        """
        if __name__ == "__main__":
            import pickle

            class Hidden(stoker.IterableDataset):
                def __iter__(self):
                    return iter(range(9))

            options = {"multiprocessing_context": "spawn", "num_workers": 1}
            (error,) = results(iter(loader(Hidden(), **options)))
            assert type(error) is AttributeError and "unpickled the dataset" in str(error)
            try:
                iter(loader(Calls(4, lambda index: index), **options))
            except pickle.PicklingError as error:
                assert "not forked" in str(error.__notes__)
            else:
                sys.exit("a lambda was pickled")
        """
    )


@pytest.mark.skipif(
    sysconfig.get_config_var("Py_GIL_DISABLED") == 1,
    reason="this Python frees an idle thread's objects only when it collects garbage",
)
def test_an_error_on_a_thread_does_not_keep_the_threads_alive():
    dataset = kit.Calls(4, lambda index: 1 // (2 - index))
    gc.disable()
    try:
        loader = kit.loader(dataset, worker_mode="thread", persistent_workers=True)
        before = set(threading.enumerate())
        with contextlib.suppress(ZeroDivisionError):
            list(loader)
        workers = set(threading.enumerate()) - before
        del loader
        assert len(workers) == 2
        assert not any(worker.is_alive() for worker in workers)
    finally:
        gc.enable()
