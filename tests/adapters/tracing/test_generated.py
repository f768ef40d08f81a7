"""Generated `__getitem__` bodies, pure and impure, against torch's loader."""

import os
import random
import re

import numpy as np
import pytest
import torch

from tests.adapters.tracing.kit import COUNT, bits, check, dataset_of, numbers

pytestmark = pytest.mark.filterwarnings("ignore")

PROGRAMS = int(os.environ.get("STOKER_TRACED_PROGRAMS", "300"))
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
ROWS = [
    *("{a}[i]", "{a}[i, 1]", "{a}[i, 1, 2]", "{a}[i, :, 1:]", "{a}[i : i + 3]", "{a}[-i - 1]"),
    *("{a}[2 * i + 1 : 2 * i + 5 : 2, 0]", "{a}[self.order[i]]", "{a}[i // 3][0]", "{a}[:, 1][i]"),
    *("{a}[self.ints[i]]", "{a}[self.order[i] : self.order[i] + 2]", "{a}[3 * i : 3 * i + 4]"),
    *("{a}[i // 2, i % 2]", "{a}[self.order[i]][i % 2, i % 2 : i % 2 + 2]", "{a}[[i, 2 * i], 1]"),
    *("self.ints[i]", "self.floats[i]", "i", "np.array(self.lists[i])"),
]
CONSTANTS = ["2", "255", "-3", "0.1", "1e-3", "255.0", "True", "np.float32(0.3)", "np.float64(0.7)"]
CONSTANTS += ["np.int16(5)", "torch.tensor(0.3)", "torch.tensor(0.3, dtype=torch.float64)", "i"]
CONSTANTS += ["{a}[0, 0]", "{a}[1, 1, 1]", "{a}[i, 0]", "{a}[i, 0, 0]", "x", "2**40", "[1, 2, 3]"]
STEPS = [
    *("x = x {op} {c}", "x = {c} {op} x", "x = x {op} {c}", "x {op}= {c}", "x = -x", "x = x > {c}"),
    *("x = x // 7", "x = x % 5", "x = x == {c}", "x = x.astype(np.{d})", "x = x.to(torch.{d})"),
    *("x = torch.tensor(x)", "x = torch.tensor(x, dtype=torch.{d})", "x = torch.as_tensor(x)"),
    *("x = torch.from_numpy(x)", "x = torch.FloatTensor(x[:])", "x = torch.LongTensor([x])"),
    *("x = np.array(x, dtype=np.{d})", "x = np.asarray(x)", "x = np.{d}(x)", "x = x.numpy()"),
    *("x = float(x)", "x = int(x)", "x = bool(x)", "x = x.item()", "x = x.tolist()"),
    *("x = x.copy()", "x = x.clone()", "x = x.bfloat16()", "x = x.reshape(-1)", "x = x.T"),
    *("x = x[None]", "x = x[..., -1]", "x = x[1:]", "x = x.squeeze()", "x = x.swapaxes(0, 1)"),
    *("x = np.stack([x, x])", "x = torch.cat([x, x * 0.5])", "x = torch.tensor([x, {c}])"),
    *("x = np.array([x, {c}])", "x = x.div({c})", "x = x.sub_({c})", "x = np.multiply(x, {c})"),
    *("x = ~(x > {c})", "x = (x > 0) & (x < {c})", "x = (x > 9) | (x < 0)", "x = x + x"),
]
EFFECTS = [
    *("self.calls += 1", "self.log.append(i)", "x = x + random.random()", "x[0] = 1"),
    *("x = x * np.random.rand()", "x = x if i % 5 else x * 0", "{a}[i] *= {a}[0]"),
    "x = x * 0 if {a}[i, 0, 0] > 9 else x",
]

# Why a program without one of the effects may stay in Python. The manual lists each.
LIMITS = re.compile(
    "changes the dataset's own array|changes the data|operator '(floordiv|mod)' to b?float"
    "|b?float16|other than that library's arrays|empty array|out of range|cannot hold"
)


def attributes():
    arrays = {f"np_{dtype}": numbers(3 * COUNT, 2, 3, dtype=dtype) for dtype in DTYPES}
    arrays |= {f"torch_{name[3:]}": torch.tensor(array) for name, array in arrays.items()}
    return arrays | {
        "order": np.random.default_rng(0).permutation(COUNT),
        "ints": list(range(-3, COUNT)),
        "floats": numbers(COUNT).tolist(),
        "lists": numbers(COUNT, 3).tolist(),
        "calls": 0,
        "log": [],
    }


def generate(seed):
    """A body whose every line works for the first sample, and whether it has an effect."""
    draw = random.Random(seed)

    def line(choices):
        array = f"self.{draw.choice(['np', 'torch'])}_{draw.choice(DTYPES)}"
        text = draw.choice(choices).replace("{c}", draw.choice(CONSTANTS))
        dtype = draw.choice(DTYPES).replace("bool", "bool_" if "np.{d}" in text else "bool")
        return text.format(a=array, d=dtype, op=draw.choice("+-*/"))

    lines, is_impure, scratch = ["x = " + line(ROWS)], False, attributes()
    for _ in range(draw.randrange(1, 14)):
        has_effect = draw.random() < 0.04
        longer = [*lines, line(EFFECTS if has_effect else STEPS)]
        try:
            dataset_of("\n".join([*longer, "return x"]), **scratch)[0]
        except Exception:
            continue
        lines, is_impure = longer, is_impure or has_effect
    result = draw.choice(["x", "x, i", "{'x': x}", "Pair(x, [x])"])
    return "\n".join([*lines, f"return {result}"]), is_impure


def test_batches_errors_and_effects_equal_torchs():
    pure = traced = limited = 0
    for seed in range(PROGRAMS):
        body, is_impure = generate(seed)
        try:
            plan, ours, theirs = check(
                lambda body=body: dataset_of(body, **attributes()),
                native=False if is_impure else None,
            )
            assert bits(vars(ours)) == bits(vars(theirs))
        except AssertionError as error:
            error.add_note(f"Program {seed}:\n{body}")
            raise
        pure, traced = pure + (not is_impure), traced + plan.native
        limited += not (is_impure or plan.native) and bool(
            LIMITS.search(plan.reasons[0].split(": `")[0])
        )
    assert traced > 0.6 * pure and traced > 0.85 * (pure - limited)
