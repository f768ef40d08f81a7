"""Collation that pads."""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker._util.checks import integer_at_least, one_of
from stoker._util.tensors import is_tensor, torch_is_loaded
from stoker.collate import context
from stoker.collate.numbers import NUMBERS, as_array, is_array, uniform_arrays
from stoker.collate.padded import padded_type
from stoker.collate.rules import NUMPY_RULES, Rules
from stoker.collate.structure import Path, field_name, field_values, is_container, map_fields

_ONLY_SEQUENCES = (
    "PadCollate takes tuples, and lists of anything but numbers, for records with fixed fields. "
    "Return an array to have it padded"
)


@dataclass(frozen=True)
class PaddingRule:
    """How the core pads one field."""

    axes: tuple[int, ...]
    value: bytes
    left: bool
    multiple_of: int
    max_length: int | None
    truncate: bool


class PadCollate:
    """A `collate_fn` that pads arrays, tensors and lists of numbers to the batch's longest.

    Fields that lack the axis, such as labels, are collated as usual. Called by other code than a
    loader of stoker's, it gives tensors if the first sample holds one, and otherwise NumPy arrays.

    Args:
        value: What to pad with, or a dict of that by field name or position. Other fields get 0.
        side: `"right"` or `"left"`.
        axis: The axis of a sample to pad, or a tuple of them. The others must agree.
        multiple_of: Round the padded length up to a multiple of this, but not past `max_length`.
        max_length: The longest sequence allowed.
        truncate: Keep the start of a longer sequence instead of raising.
        lengths: Give each padded field as `Padded(values, lengths)`.
    """

    def __init__(
        self,
        value: Any = 0,
        *,
        side: str = "right",
        axis: int | Sequence[int] = 0,
        multiple_of: int = 1,
        max_length: int | None = None,
        truncate: bool = False,
        lengths: bool = False,
    ) -> None:
        self.value = value
        self.side = side
        self.axis = axis
        self.multiple_of = multiple_of
        self.max_length = max_length
        self.truncate = truncate
        self.lengths = lengths
        FieldPadder(self)

    def __call__(self, batch: Sequence[Any]) -> Any:
        if isinstance(batch, Mapping):
            raise TypeError("PadCollate takes a list of samples, and batch_size=None gives it one")
        return FieldPadder(self).collate_batch(batch, _rules_for(batch))

    def __repr__(self) -> str:
        return f"PadCollate({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class FieldPadder:
    """A `PadCollate`'s settings, checked, as they apply to one field after another."""

    def __init__(self, pad: PadCollate) -> None:
        one_of(("right", "left"), "side", pad.side)
        self._one_axis = not isinstance(pad.axis, Iterable)
        axes: Any = [pad.axis] if self._one_axis else pad.axis
        self._axes = tuple(map(operator.index, axes))
        if not self._axes or len(set(self._axes)) < len(self._axes):
            raise ValueError(f"axis must name one or more different axes, not {pad.axis!r}")
        self._min_ndim = max(max(self._axes) + 1, -min(self._axes))
        self._multiple_of = integer_at_least(1, "multiple_of", pad.multiple_of)
        self._max_length = pad.max_length
        if pad.max_length is not None:
            self._max_length = integer_at_least(1, "max_length", pad.max_length)
        elif pad.truncate:
            raise ValueError("truncate=True needs a max_length")
        self._truncate, self._left = bool(pad.truncate), pad.side == "left"
        self._pair = padded_type(self._axes, self._left) if pad.lengths else None
        by_field = isinstance(pad.value, Mapping)
        self._values: Mapping[Any, Any] = pad.value if by_field else {}
        self._default = 0 if by_field else pad.value
        for value in (self._default, *self._values.values()):
            if value is None or is_container(value):
                raise ValueError(
                    f"value must be a number or a flat dict of numbers, not {pad.value!r:.100}"
                )
        self._keys_seen: set[Any] = set()

    def rule(self, path: Path, dtype: np.dtype[Any], ndim: int) -> PaddingRule | None:
        """None for a field that is only stacked."""
        self._keys_seen.update(path)
        if ndim < self._min_ndim:
            return None
        named = (self._values[key] for key in reversed(path) if key in self._values)
        value = _item_bytes(next(named, self._default), dtype, path)
        axes = tuple(axis % ndim for axis in self._axes)
        return PaddingRule(
            axes, value, self._left, self._multiple_of, self._max_length, self._truncate
        )

    def finish(self, output: tuple[NDArray[Any], NDArray[Any]], wrap: Callable[[Any], Any]) -> Any:
        """The field as the user gets it, from the core's values and lengths."""
        values, lengths = output
        if self._pair is None:
            return wrap(values)
        return self._pair(
            wrap(values), wrap(lengths if self._one_axis else lengths.reshape(len(values), -1))
        )

    def check_field_names(self) -> None:
        if unknown := [key for key in self._values if key not in self._keys_seen]:
            known = sorted(self._keys_seen, key=repr)
            raise ValueError(f"PadCollate has a value for {unknown}, but the fields are {known}")

    def collate_batch(self, samples: Sequence[Any], rules: Rules) -> Any:
        batch = self.collate(samples, (), rules)
        self.check_field_names()
        return batch

    def collate(self, samples: Sequence[Any], path: Path, rules: Rules) -> Any:
        self._keys_seen.update(path)
        if len(samples) == 0:
            return rules.collate(samples)
        first = next((sample for sample in samples if not _is_empty_list(sample)), samples[0])
        if is_array(first) or self._is_sequence(first):
            return self._pad(samples, first, path, rules)
        if isinstance(first, list) and all(isinstance(item, str | bytes) for item in first):
            return samples
        if is_container(first):
            visit = functools.partial(self.collate, rules=rules)
            return map_fields(samples, path, visit, _ONLY_SEQUENCES)
        return rules.collate(samples, path)

    def _is_sequence(self, sample: Any) -> bool:
        if not isinstance(sample, list | range):
            return False
        if not sample or (isinstance(sample[0], NUMBERS) and isinstance(sample[-1], NUMBERS)):
            return True
        # A list of lists is a record of sequences, unless `axis` speaks of further axes.
        return self._min_ndim > 1 and all(map(self._is_sequence, sample))

    def _pad(self, samples: Sequence[Any], first: Any, path: Path, rules: Rules) -> Any:
        model = _sequence_array(first, path)
        # An empty list has no dtype of its own, and must not turn integers into floats.
        empty = np.empty((0, *model.shape[1:]), model.dtype)
        arrays = [
            empty if _is_empty_list(sample) else _sequence_array(sample, path) for sample in samples
        ]
        arrays = uniform_arrays(arrays, samples, path)
        rule = self.rule(path, arrays[0].dtype, model.ndim)
        if rule is None:
            return rules.collate(samples if is_tensor(first) else arrays, path)
        output = _core.join_arrays(arrays, rule, field_name(path), context.current_engine())

        def wrap(array: NDArray[Any]) -> Any:
            field = rules.finish(array)
            # NumPy has no bfloat16, so such tensors were widened.
            if (
                rules.tensors
                and array is output[0]
                and is_tensor(first)
                and field.dtype != first.dtype
            ):
                dtypes = {getattr(sample, "dtype", None) for sample in samples if len(sample)}
                return field.to(first.dtype) if dtypes <= {first.dtype} else field
            return field

        return self.finish(output, wrap)


def _is_empty_list(sample: Any) -> bool:
    return isinstance(sample, list) and not sample


def _sequence_array(sample: Any, path: Path) -> NDArray[Any]:
    if not isinstance(sample, list):
        return as_array(sample)
    try:
        return np.asarray(sample, None if sample else np.int64)
    except ValueError as error:
        raise ValueError(
            f"cannot pad {field_name(path)}: a sample's rows differ in length"
        ) from error


def _holds_tensor(sample: Any) -> bool:
    if isinstance(sample, list | range) and sample and isinstance(sample[0], NUMBERS):
        return is_tensor(sample[-1])
    return is_tensor(sample) or (
        is_container(sample) and any(map(_holds_tensor, field_values(sample)))
    )


def _rules_for(batch: Sequence[Any]) -> Rules:
    given_tensors = torch_is_loaded() and len(batch) > 0 and _holds_tensor(batch[0])
    if not (given_tensors or context.current.get().tensors):
        return NUMPY_RULES
    from stoker.adapters.torch.collation import TENSOR_RULES

    return TENSOR_RULES


def _item_bytes(value: Any, dtype: np.dtype[Any], path: Path) -> bytes:
    try:
        with np.errstate(all="ignore"):
            wanted = as_array(value) if is_tensor(value) else np.asarray(value)
            item = wanted.astype(dtype).reshape(())
        if dtype.kind in "biu":
            fits = item.item() == wanted.item()
        elif dtype.kind in "fc":
            fits = np.can_cast(wanted.dtype, dtype, "same_kind") and np.isfinite(
                item
            ) == np.isfinite(wanted)
        elif isinstance(value, int) and value == 0:
            return bytes(dtype.itemsize)
        else:
            fits = True
    except (TypeError, ValueError, OverflowError):
        fits = False
    if not fits:
        raise ValueError(f"cannot pad {field_name(path)} with {value!r}: {dtype} cannot hold it")
    return item.tobytes()
