import inspect
import itertools
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils import data

import stoker
from tests.support import assert_same, run_python, seeded

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


class Stream(stoker.IterableDataset):
    def __init__(self, length):
        self.length = length

    def __iter__(self):
        return ({"n": n, "x": np.full(2, n, "f4")} for n in range(self.length))

    def __len__(self):
        return self.length


class TorchStream(data.IterableDataset):
    __init__, __iter__, __len__ = Stream.__init__, Stream.__iter__, Stream.__len__


def test_the_signature_starts_with_torchs():
    ours, theirs = (
        list(inspect.signature(m.DataLoader).parameters.values()) for m in (stoker, data)
    )
    assert [(p.name, p.kind, p.default) for p in ours[: len(theirs)]] == [
        (p.name, p.kind, p.default) for p in theirs
    ]
    assert stoker.DataLoader[int]([1]).dataset == [1]


ARGUMENTS = {
    "batch_size": [None, 0, 1, 3, True],
    "shuffle": [None, False, True],
    "sampler": [None, [2, 0]],
    "batch_sampler": [None, [[1], [0, 2]]],
    "num_workers": [-1, 0, 1],
    "drop_last": [False, True],
    "timeout": [-1, 0, 5],
    "prefetch_factor": [None, -1, 3],
    "persistent_workers": [False, True],
    "multiprocessing_context": [None, "fork", "nothing", 3],
}


@settings(max_examples=600)
@given(
    st.booleans(),
    st.lists(
        st.sampled_from([(k, v) for k, values in ARGUMENTS.items() for v in values]), max_size=4
    ).map(dict),
)
def test_argument_combinations(iterable, arguments):
    dataset = TorchStream(7) if iterable else list(range(7))
    try:
        theirs = data.DataLoader(dataset, **arguments)
    except Exception as error:
        with pytest.raises(type(error)):
            stoker.DataLoader(dataset, **arguments)
        return
    ours = stoker.DataLoader(dataset, **arguments)
    assert len(ours) == len(theirs)
    for name in inspect.signature(data.DataLoader).parameters.keys() - {"shuffle"}:
        mine, other = getattr(ours, name), getattr(theirs, name)
        if name in ("sampler", "batch_sampler"):
            assert (mine is None) == (other is None)
        else:
            assert mine == other or mine.__name__ == other.__name__


SAMPLING = [
    lambda m, n, g: {},
    lambda m, n, g: {"shuffle": True},
    lambda m, n, g: {"sampler": m.RandomSampler(range(n), True, 70, g)},
    lambda m, n, g: {"sampler": m.SubsetRandomSampler(list(range(0, n, 2)), g)},
    lambda m, n, g: {"sampler": m.WeightedRandomSampler(np.arange(1, n + 1), 20, generator=g)},
    lambda m, n, g: {
        "sampler": data.RandomSampler(
            range(n), generator=g if m is data or g is None else torch.Generator().manual_seed(0)
        )
        if g is None
        else list(range(n))[::-1]
    },
]


@settings(max_examples=200)
@given(
    st.integers(1, 50),
    st.none() | st.integers(1, 12),
    st.booleans(),
    st.sampled_from(SAMPLING),
    st.booleans(),
    st.booleans(),
    st.none() | st.integers(0, 4),
)
def test_epochs_and_early_breaks(
    length, batch_size, drop_last, sampling, native, own_generator, stop
):
    x, y = np.arange(3.0 * length).reshape(length, 3), np.arange(length)

    def epochs(module, dataset, generator):
        torch.manual_seed(4)
        loader = module.DataLoader(
            dataset,
            batch_size,
            drop_last=drop_last and bool(batch_size),
            generator=generator,
            **sampling(module, length, generator),
        )
        assert module is data or loader.explain().native == native
        return [list(itertools.islice(loader, limit)) for limit in (stop, None, None)]

    samples = list(zip(x, y, strict=True))
    expected = epochs(data, samples, torch.Generator().manual_seed(9) if own_generator else None)
    assert_same(
        epochs(
            stoker,
            stoker.ArrayDataset(x, y) if native else samples,
            seeded(9) if own_generator else None,
        ),
        expected,
    )


@pytest.mark.parametrize(("workers", "persistent"), [(1, False), (3, False), (3, True)])
def test_order_with_workers_and_early_breaks(workers, persistent):
    def epochs(module, dataset, generator):
        loader = module.DataLoader(
            dataset,
            4,
            True,
            num_workers=workers,
            persistent_workers=persistent,
            generator=generator,
        )
        return [list(itertools.islice(loader, limit)) for limit in (1, 2, None, None)]

    expected = epochs(data, data.TensorDataset(torch.arange(27)), torch.Generator().manual_seed(0))
    assert_same(epochs(stoker, stoker.TensorDataset(np.arange(27)), seeded()), expected)


@pytest.mark.parametrize("batch_size", [1000, 4096, 5000, 9000])
def test_batches_that_span_the_samplers_blocks(batch_size):
    ours = stoker.DataLoader(np.arange(10_000), batch_size, True, generator=seeded())
    assert_same(
        list(ours),
        list(
            data.DataLoader(
                range(10_000), batch_size, True, generator=torch.Generator().manual_seed(0)
            )
        ),
    )


@pytest.mark.parametrize(("drop_last", "count"), [(False, 11), (True, 10)])
def test_length(drop_last, count):
    loader = stoker.DataLoader(stoker.ArrayDataset(np.arange(87)), 8, drop_last=drop_last)
    assert len(loader) == len(iter(loader)) == len(list(loader)) == count


@given(
    st.integers(0, 9),
    st.sampled_from(
        [{"batch_size": None}, {"batch_size": 3}, {"batch_size": 4, "drop_last": True}]
    ),
)
def test_streams(length, options):
    expected = list(data.DataLoader(TorchStream(length) + TorchStream(2), **options))
    for dataset in (Stream(length) + TorchStream(2), TorchStream(length) + TorchStream(2)):
        assert_same(list(stoker.DataLoader(dataset, **options)), expected)
        assert len(stoker.DataLoader(dataset, **options)) == len(expected)


@pytest.mark.parametrize("workers", [0, 2, 32])
def test_an_infinite_sampler_is_pulled_lazily(workers):
    pulled = itertools.count()
    batches = iter(
        stoker.DataLoader(
            stoker.ArrayDataset(np.arange(5)),
            2,
            sampler=(n % 5 for n in pulled),
            num_workers=workers,
        )
    )
    assert [next(batches)[0].tolist() for _ in range(3)] == [[0, 1], [2, 3], [4, 0]]
    assert next(pulled) == (14 if workers else 6)


@pytest.mark.parametrize("workers", [0, 2])
def test_unusual_batch_samplers(workers):
    def batches():
        reused = [0, 1]
        yield reused
        reused[:] = [2, -1]
        yield from (reused, torch.tensor([3, 0]), np.array([1, 4], "i4"), iter([4]))
        raise LookupError("from the sampler")

    loader = iter(
        stoker.DataLoader(
            stoker.ArrayDataset(np.arange(5)), batch_sampler=batches(), num_workers=workers
        )
    )
    assert [next(loader)[0].tolist() for _ in range(5)] == [[0, 1], [2, 4], [3, 0], [1, 4], [4]]
    with pytest.raises(LookupError, match="from the sampler"):
        next(loader)


@pytest.mark.parametrize("workers", [0, 2])
def test_lists_as_indices_reach_the_dataset(workers):
    loader = stoker.DataLoader(
        stoker.TensorDataset(np.arange(5)),
        None,
        sampler=stoker.BatchSampler(range(5), 3, False),
        num_workers=workers,
    )
    assert_same(list(loader), [[np.arange(3)], [np.arange(3, 5)]])


def test_string_keys():
    assert_same(list(stoker.DataLoader({"a": 1, "b": 2}, 2, sampler="ba")), [np.array([2, 1])])


def test_collate_fn_gets_the_plain_list_of_samples():
    dataset = stoker.ArrayDataset(
        {"x": np.eye(3), "y": [4, 5, 6], "z": stoker.Ragged.from_sequences([[1], [], [2, 3]])}
    )
    (samples,) = stoker.DataLoader(dataset, 3, collate_fn=lambda samples: samples)
    assert_same(samples, [dataset[index] for index in range(3)])


def test_getitems_is_used_through_wrappers_but_bypasses_no_subclass():
    class Bulk(list):
        def __getitems__(self, indices):
            return [-self[index] for index in indices]

    class Doubled(stoker.Subset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    bulk = Bulk(range(4))
    nested = stoker.StackDataset(a=stoker.Subset(bulk, [3, 1]), b=[5, 6])
    assert_same(
        list(stoker.DataLoader(nested, 2)), [{"a": np.array([-3, -1]), "b": np.array([5, 6])}]
    )
    assert_same(list(stoker.DataLoader(Doubled(bulk, [3, 1]), 2)), [np.array([6, 2])])


@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_the_epoch_goes_on_after_a_samples_error(raised, seen):
    class Faulty(list):
        def __getitem__(self, index):
            if index == 1:
                raise raised("bad")
            return index

    batches = iter(stoker.DataLoader(Faulty(range(4)), 2))
    with pytest.raises(seen, match="sample 1"):
        next(batches)
    assert_same(list(batches), [np.array([2, 3])])


def test_fixed_attributes_pinning_and_pickling():
    with pytest.warns(UserWarning, match=r"stoker\.torch"):
        loader = stoker.DataLoader(
            stoker.ArrayDataset(np.arange(9)),
            2,
            True,
            pin_memory=True,
            num_workers=2,
            generator=seeded(),
        )
    with pytest.raises(ValueError, match="batch_size"):
        loader.batch_size = 3
    list(loader)
    assert_same(list(pickle.loads(pickle.dumps(loader))), list(loader))


def test_a_fraction_of_workers_is_refused_at_once():
    with pytest.raises(ValueError, match="num_workers must be an integer"):
        stoker.DataLoader([1], num_workers=1.5)
    with pytest.raises(ValueError, match="cache must be"):
        stoker.DataLoader([1], cache=[])


def test_everything_works_where_torch_cannot_be_imported(tmp_path):
    code = """
        import sys
        sys.modules["torch"] = sys.modules["torchvision"] = None
        import pickle, numpy as np, stoker as s

        class Stream(s.IterableDataset):
            def __iter__(self):
                return iter(range(6))

        np.save(path := sys.argv[1], np.arange(6))
        rows, plain = s.open_array(path), list(range(6))
        lengths = np.ones(6, int)
        datasets = [
            plain,
            s.ConcatDataset(s.random_split(rows, [0.5, 0.5])),
            s.StackDataset(s.Subset(plain, range(6))),
            s.TensorDataset(np.arange(6)),
            s.ArrayDataset(path, transform=list),
            s.Windows(rows, 1),
            s.Ragged.from_lengths(rows, lengths),
        ]
        orders = [
            {"shuffle": True},
            {"batch_size": None},
            {"sampler": s.SubsetRandomSampler(plain), "collate_fn": s.PadCollate()},
            {"sampler": s.WeightedRandomSampler(lengths, 6, False)},
            {"sampler": s.DistributedSampler(plain, 1, 0, shuffle=False)},
            {"sampler": s.LazyShuffleSampler(6), "num_workers": 1},
            {"sampler": s.BlockShuffleSampler(6)},
            {"batch_sampler": s.BucketBatchSampler(lengths, 2)},
        ]
        datasets = pickle.loads(pickle.dumps(datasets))
        loaders = [s.DataLoader(dataset, **order) for dataset in datasets for order in orders]
        loaders.append(s.DataLoader(s.ChainDataset([Stream()])))
        print({int(sum(map(np.sum, loader))) for loader in loaders})
    """
    assert run_python(code, tmp_path / "x.npy") == "{15}"
