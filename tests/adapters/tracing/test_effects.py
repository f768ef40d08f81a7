"""Code with an effect, or a choice, runs as written: once for each sample."""

import numpy as np
import pytest
import torch
from torch.utils import data

import stoker.torch
from tests.adapters.tracing.kit import COUNT, bits, check, dataset_of, globals_of, numbers

# Each has its cause on the line that is marked.
BODIES = [
    "self.calls += 1  # here",
    "self.log.append(i)  # here",
    "self.log += [1]  # here",
    "self.cache[i] = 1  # here",
    "self.cache.setdefault('seen', 1)  # here",
    "setattr(self, 'calls', 5)  # here",
    "self.__dict__['calls'] = 5  # here",
    "type(self).calls = 5  # here",
    "LOG.append(1)  # here",
    "global CALLS\nCALLS += 1  # here",
    "print('loading')  # here",
    "next(self.counter)  # here",
    "x = x + np.random.rand()  # here",
    "x = x * random.random()  # here",
    "x = x + self.generator.random()  # here",
    "x = torch.from_numpy(x)\nx = x + torch.randn(3)  # here",
    "x = torch.nn.functional.dropout(torch.from_numpy(x))  # here",
    "x += 1  # here",
    "x[0] = 0  # here",
    "self.x[i] *= 2  # here",
    "y = torch.from_numpy(x)[1:]\ny.mul_(2)  # here",
    "y = x.astype(np.float64, copy=False)\ny -= 1  # here",
    "np.add(x, 1, out=x)  # here",
    "x.sort()  # here",
    "self.mean += 1  # here",
    "if x[0] > 0:  # here\n    x = -x",
    "if i == 7:  # here\n    self.calls += 1",
    "x = x if i % 2 else -x  # here",
    "x = max(x[0], 0.0)  # here",
    "try:\n    self.calls += 1  # here\nexcept Exception:\n    pass",
    "try:\n    self.calls += 1  # here\nexcept BaseException:\n    pass",
    "try:\n    self.calls += 1  # here\nexcept:\n    pass",
    "def count():\n    self.calls += 1  # here\ncount()",
    "[self.log.append(1) for _ in range(2)]  # here",
    "import random as other\nx = x + other.random()  # here",
    "x = x + (torch.utils.data.get_worker_info() is None)  # here",
    "x = self.flags[i] is True  # here",
]


def make(body):
    return dataset_of(
        f"x = self.x[i]\n{body}\nreturn x",
        x=numbers(COUNT, 3),
        mean=np.zeros(3),
        flags=[False] * 5 + [True] + [False] * 6,
        calls=0,
        log=[],
        cache={},
        counter=iter(range(100)),
        generator=np.random.default_rng(0),
    )


def state(dataset):
    own = [getattr(dataset, name) for name in ("x", "mean", "calls", "log", "cache")]
    shared = [globals_of(dataset)[name] for name in ("CALLS", "LOG")]
    return bits([*own, *shared, next(dataset.counter), dataset.generator.random()])


@pytest.mark.parametrize("body", BODIES)
def test_the_effect_is_torchs_and_the_line_is_named(body, capsys):
    plan, ours, theirs = check(lambda: make(body), native=False)
    assert state(ours) == state(theirs)
    assert capsys.readouterr().out.count("loading") == 2 * COUNT * ("print" in body)
    line = 6 + body[: body.index("# here")].count("\n")
    assert f">:{line}, where" in plan.reasons[0] and "# here" in plan.reasons[0]


class Double(torch.nn.Module):
    def forward(self, row):
        return row * 2


def test_a_modules_hook_runs_for_each_sample_from_when_it_is_added():
    def hook(dataset):
        dataset.step.register_forward_hook(lambda *_: dataset.log.append(1))

    def with_module():
        body = "return self.step(self.x[i])"
        return dataset_of(body, x=numbers(COUNT), step=Double(), log=[])

    _, ours, theirs = check(with_module, step=hook)
    assert ours.log == theirs.log != []


@pytest.mark.parametrize("name", ["log1p", "sort"])
def test_numpys_functions_are_named(name):
    plan = stoker.torch.DataLoader(make(f"x = np.{name}(x)")).explain()
    assert f"where it calls {name}:" in plan.reasons[0]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "body",
    [
        "x = self.some[i]; return random.random() if x is None else x",
        "x = self.x[i : i + 2]; return x if len(x) == 2 else np.random.rand(2)",
        "x = self.x[i : i + 2]; return x if x.shape[0] == 2 else np.random.rand(2)",
        "try:\n return int(self.x[i])\nexcept ValueError:\n return random.randrange(99)",
    ],
)
def test_a_rare_samples_own_branch_draws_as_in_torch(body, workers):
    x = np.where(np.arange(200) == 151, np.nan, 1.0)
    some = [1.5] * 151 + [None] + [1.5] * 48
    check(lambda: dataset_of(body, 200, x=x, some=some), batch_size=50, num_workers=workers)


def test_a_closures_counter_counts_each_call_once():
    calls = 0

    class Counting(data.Dataset):
        def __len__(self):
            return COUNT

        def __getitem__(self, index):
            nonlocal calls
            calls += 1
            return index

    list(stoker.torch.DataLoader(Counting(), 5))
    assert calls == COUNT


def test_a_loop_that_catches_everything_is_not_run():
    body = "while True:\n try:\n  return self.x[i] + random.random()\n except:\n  pass"
    check(lambda: dataset_of(body, x=numbers(COUNT)), native=False)


def test_a_collate_fn_still_gets_the_datasets_own_rows():
    def clear(rows):
        rows[0][:] = 0
        return len(rows)

    _, ours, theirs = check(lambda: make(""), native=False, collate_fn=clear)
    assert bits(ours.x) == bits(theirs.x) != bits(numbers(COUNT, 3))


def test_a_neighbour_in_python_is_not_called_twice_for_a_rare_sample():
    def stacked():
        short = dataset_of("return self.x[2 * i : 2 * i + 2]", x=np.arange(2 * COUNT - 1))
        return data.StackDataset(make("self.calls += 1"), short)

    _, ours, theirs = check(stacked, native=False)
    assert ours.datasets[0].calls == theirs.datasets[0].calls


def test_pictures_beside_a_pure_dataset_keep_torchs_draws(folder):
    torchvision = pytest.importorskip("torchvision")
    steps = torchvision.transforms
    recipe = steps.Compose([steps.RandomResizedCrop(8), steps.PILToTensor()])
    pictures = torchvision.datasets.ImageFolder(folder, recipe)
    check(lambda: data.StackDataset(pictures, dataset_of("return i", 24)), native=False)


def test_batches_do_not_alias_the_dataset():
    dataset = make("")
    for batch in stoker.torch.DataLoader(dataset, 1):
        batch.zero_()
    assert bits(dataset.x) == bits(numbers(COUNT, 3))


def test_an_error_of_the_first_sample_comes_at_its_batch():
    check(lambda: dataset_of("return self.x[i - 3]", x=torch.zeros(2)), native=False)
