"""`PadCollate`, which pads the sequences of a batch to one length."""

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from stoker import _core
from stoker._util.checks import integer_at_least, one_of, size_at_least
from stoker._util.exact import exact_array, may_be_rounded
from stoker._util.tensors import (
    BFLOAT16_BITS,
    AnyArray,
    AnyDtype,
    is_tensor,
    to_bits,
    to_tensor,
    torch_is_loaded,
)
from stoker._util.types import Batch, Sample
from stoker._util.warn import warn
from stoker.collate import context
from stoker.collate.numbers import NUMBERS, as_array, is_array, rounding_of, uniform_arrays
from stoker.collate.padded import padded_type
from stoker.collate.rules import NUMPY_RULES, RULES, Rules
from stoker.collate.structure import Path, field_name, field_values, is_container, map_fields

_ONLY_SEQUENCES = (
    "PadCollate takes tuples, and lists of anything but numbers, for records with fixed fields. "
    "Return an array to have it padded"
)
# A number, or whatever else NumPy can make one item of an array from, such as a date.
FillValue: TypeAlias = Any
# One of `PadCollate`'s arguments, before it is checked.
Setting: TypeAlias = Any
T = TypeVar("T")
# One setting for all fields, or one for each that is named by its key or its position.
PerField: TypeAlias = T | Mapping[str, T] | Mapping[int, T]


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

    `value`, `axis`, `multiple_of` and `max_length` may each be a dict by field name or position.
    Fields that it does not name get the default, and in nested samples the innermost name decides.

    Args:
        value: What to pad with.
        side: `"right"` or `"left"`.
        axis: The axis of a sample to pad, or a tuple of them. The others must agree. With None
            a field is only stacked.
        multiple_of: Round the padded length up to a multiple of this, but not past `max_length`.
        max_length: The longest sequence allowed.
        truncate: Keep the start of a longer sequence instead of raising.
        lengths: Give each padded field as `Padded(values, lengths)`.

    Raises:
        ValueError: An argument is not valid. When called: a sequence is over `max_length`, a dict
            names no field, `value` does not fit a dtype, or the batch's dtype would change a value.
        RuntimeError: When called, if samples differ along an axis that is not padded.
        TypeError: When called, if a sequence holds something other than numbers.

    Example:
        >>> stoker.PadCollate(-1)([[1, 2, 3], [4]]).tolist()
        [[1, 2, 3], [4, -1, -1]]
        >>> pad = stoker.PadCollate(axis={"image": (1, 2), "boxes": 0})
        >>> batch = pad([{"image": np.ones((3, 5, 8)), "boxes": np.ones((2, 4))},
        ...              {"image": np.ones((3, 6, 7)), "boxes": np.ones((0, 4))}])
        >>> batch["image"].shape, batch["boxes"].shape
        ((2, 3, 6, 8), (2, 2, 4))
    """

    def __init__(
        self,
        value: PerField[FillValue] = 0,
        *,
        side: str = "right",
        axis: PerField[int | Sequence[int] | None] = 0,
        multiple_of: PerField[int] = 1,
        max_length: PerField[int | None] = None,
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

    def __call__(self, batch: Sequence[Sample]) -> Batch:
        if isinstance(batch, Mapping):
            raise TypeError("PadCollate takes a list of samples, and batch_size=None gives it one")
        return FieldPadder(self).collate_batch(batch, _rules_for(batch))

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in vars(self).items() if name[0] != "_")
        return f"PadCollate({', '.join(settings)})"


class _ByField(Generic[T]):
    """One of `PadCollate`'s settings, which is one for all fields or a dict by field."""

    def __init__(self, given: Setting, default: Setting, check: Callable[[Setting], T]) -> None:
        named = given if isinstance(given, Mapping) else {}
        self.named: dict[Hashable, T] = {key: check(value) for key, value in named.items()}
        self._others = check(default if isinstance(given, Mapping) else given)

    def at(self, path: Path) -> T:
        """The innermost key that is named decides."""
        for key in reversed(path) if self.named else ():
            if key in self.named:
                return self.named[key]
        return self._others


class _Axes(NamedTuple):
    """The axes of a field to pad."""

    numbers: tuple[int, ...]
    # Whether they were given as one number, so that `lengths` is a vector.
    is_single: bool
    # A field with fewer axes is only stacked.
    min_ndim: int


def _checked_axes(axis: Setting) -> _Axes:
    if axis is None:
        return _Axes((), False, sys.maxsize)
    is_single = not isinstance(axis, Iterable)
    numbers = tuple(map(operator.index, [axis] if is_single else axis))
    if not numbers or len(set(numbers)) < len(numbers) or isinstance(axis, Mapping):
        raise ValueError(f"axis must name one or more different axes, not {axis!r}")
    return _Axes(numbers, is_single, max(max(numbers) + 1, -min(numbers)))


def _checked_value(value: Setting) -> FillValue:
    if value is None or is_container(value):
        raise ValueError(f"value must be a number or a flat dict of numbers, not {value!r:.100}")
    return value


def _checked_length(length: Setting) -> int | None:
    return None if length is None else min(integer_at_least(1, "max_length", length), sys.maxsize)


class FieldPadder:
    """Checks a `PadCollate`'s settings, and applies them to each field of a batch."""

    def __init__(self, pad: PadCollate) -> None:
        one_of(("right", "left"), "side", pad.side)
        self._axes = _ByField(pad.axis, 0, _checked_axes)
        self._multiple_of = _ByField(
            pad.multiple_of, 1, functools.partial(size_at_least, 1, "multiple_of")
        )
        self._max_length = _ByField(pad.max_length, None, _checked_length)
        if pad.truncate and pad.max_length is None:
            raise ValueError("truncate=True needs a max_length")
        self._truncate, self._left = bool(pad.truncate), pad.side == "left"
        self._gives_lengths = bool(pad.lengths)
        self._values = _ByField(pad.value, 0, _checked_value)
        self._keys_seen: set[Hashable] = set()
        # What each field held in the last batch: an empty array like it, or None for strings.
        # It outlives the batch, since a batch of empty lists does not tell.
        # The namespace keeps it apart from the settings, a change in which calls for a new plan.
        memory = vars(pad).setdefault("_memory", SimpleNamespace(models={}))
        self._models: dict[Path, AnyArray | None] = memory.models

    def rule(self, path: Path, dtype: AnyDtype, ndim: int) -> PaddingRule | None:
        """How to pad the field at `path`, or None if it has too few axes and is only stacked."""
        self._keys_seen.update(path)
        axes = self._axes.at(path)
        if ndim < axes.min_ndim:
            return None
        return PaddingRule(
            tuple(axis % ndim for axis in axes.numbers),
            _item_bytes(self._values.at(path), dtype, path),
            self._left,
            self._multiple_of.at(path),
            self._max_length.at(path),
            self._truncate,
        )

    def finish(
        self, output: tuple[AnyArray, AnyArray], wrap: Callable[[AnyArray], Batch], path: Path
    ) -> Batch:
        """The field at `path` as the user gets it, from the core's values and lengths."""
        values, lengths = output
        if not self._gives_lengths:
            return wrap(values)
        axes = self._axes.at(path)
        return padded_type(axes.numbers, self._left)(
            wrap(values), wrap(lengths if axes.is_single else lengths.reshape(len(values), -1))
        )

    def check_field_names(self) -> None:
        for setting, by_field in (
            ("a value", self._values.named),
            ("an axis", self._axes.named),
            ("a multiple_of", self._multiple_of.named),
            ("a max_length", self._max_length.named),
        ):
            if by_field and (unknown := [key for key in by_field if key not in self._keys_seen]):
                known = sorted(self._keys_seen, key=repr)
                raise ValueError(
                    f"PadCollate has {setting} for {unknown}, but the fields are {known}"
                )

    def collate_batch(self, samples: Sequence[Sample], rules: Rules) -> Batch:
        batch = self.collate(samples, (), rules)
        self.check_field_names()
        return batch

    def collate(self, samples: Sequence[Sample], path: Path, rules: Rules) -> Batch:
        self._keys_seen.update(path)
        if len(samples) == 0:
            return rules.collate(samples)
        if not (self._axes.at(path).numbers or is_container(samples[0])):
            return rules.collate(samples, path)
        first = next((sample for sample in samples if not _is_empty_list(sample)), samples[0])
        if _is_empty_list(first) and self._models.get(path, ()) is None:
            return samples
        if is_array(first) or self._is_sequence(first, path):
            return self._pad(samples, first, path, rules)
        if isinstance(first, list) and all(isinstance(item, str | bytes) for item in first):
            self._models[path] = None
            return samples
        if is_container(first):
            visit = functools.partial(self.collate, rules=rules)
            return map_fields(samples, path, visit, _ONLY_SEQUENCES)
        return rules.collate(samples, path)

    def _is_sequence(self, sample: Sample, path: Path) -> bool:
        if not isinstance(sample, list | range):
            return False
        if not sample or (isinstance(sample[0], NUMBERS) and isinstance(sample[-1], NUMBERS)):
            return True
        # A list of lists is a record of sequences, unless `axis` names it or its further axes.
        has_rows = self._axes.at(path).min_ndim > 1 or (bool(path) and path[-1] in self._axes.named)
        return has_rows and all(self._is_sequence(row, path) for row in sample)

    def _model_for_empty(self, first: Sample, path: Path) -> AnyArray:
        """An array with the dtype and the axes that a batch of empty samples is to have."""
        known = self._models.get(path)
        if not isinstance(first, list | range):
            array = _sequence_array(first, path)
            # This is what `np.array([])` and `torch.tensor([])` give, whatever the field holds.
            is_untyped = array.shape == (0,) and array.dtype == ("f4" if is_tensor(first) else "f8")
            return known if is_untyped and known is not None else array
        if known is not None:
            return known
        axes = self._axes.at(path)
        dtype = np.dtype(np.float64 if isinstance(self._values.at(path), float) else np.int64)
        warn(
            f"PadCollate has seen only empty lists in {field_name(path)}, and guesses {dtype}, "
            "which later batches may not have. Return arrays, which carry their dtype"
        )
        return np.empty((0,) * (axes.min_ndim if axes.numbers else 1), dtype)

    def _pad(self, samples: Sequence[Sample], first: Sample, path: Path, rules: Rules) -> Batch:
        given = [_sequence_array(sample, path) for sample in samples]
        # Empty samples have no say in the dtype, since `np.array([])` would make integers floats.
        filled = next((at for at, array in enumerate(given) if array.size), None)
        if filled is None:
            model = self._model_for_empty(first, path)
        else:
            first, model = samples[filled], given[filled]
        empty = np.empty((0, *model.shape[1:]), model.dtype)
        given = [
            array if array.size else empty if array.shape == (0,) else array.astype(model.dtype)
            for array in given
        ]
        arrays = uniform_arrays(given, samples, path)
        if rounding := rounding_of(given, arrays[0].dtype, path):
            raise ValueError(rounding)
        if filled is not None:
            self._models[path] = empty.astype(arrays[0].dtype)
        rule = self.rule(path, arrays[0].dtype, model.ndim)
        if rule is None:
            return rules.collate(samples if is_tensor(first) else arrays, path)
        output = _core.join_arrays(arrays, rule, field_name(path), context.current_engine())
        if isinstance(first, list) and may_be_rounded(output[0]):
            for sample in samples:
                exact_array(sample)

        def wrap(array: AnyArray) -> Batch:
            field = rules.finish(array)
            # NumPy has no bfloat16, so such tensors were widened.
            if (
                rules.tensors
                and array is output[0]
                and array.dtype == np.float32
                and is_tensor(first)
                and field.dtype != first.dtype
            ):
                dtypes = {getattr(sample, "dtype", None) for sample in samples if len(sample)}
                return field.to(first.dtype) if dtypes <= {first.dtype} else field
            return field

        return self.finish(output, wrap, path)


def _is_empty_list(sample: Sample) -> bool:
    return isinstance(sample, list | range) and not sample


def _sequence_array(sample: Sample, path: Path) -> AnyArray:
    if not isinstance(sample, list):
        array = exact_array(sample) if isinstance(sample, np.ma.MaskedArray) else as_array(sample)
        # This is how torchvision's `BoundingBoxes([])` says that there are no boxes.
        is_boxless = array.shape == (1, 0) and type(sample).__name__ == "BoundingBoxes"
        return array.reshape(0, 4) if is_boxless else array
    try:
        return np.asarray(sample)
    except ValueError as error:
        raise ValueError(
            f"cannot pad {field_name(path)}: a sample's rows differ in length"
        ) from error


def _holds_tensor(sample: Sample) -> bool:
    if isinstance(sample, list | range) and sample and isinstance(sample[0], NUMBERS):
        return is_tensor(sample[-1])
    return is_tensor(sample) or (
        is_container(sample) and any(map(_holds_tensor, field_values(sample)))
    )


def _rules_for(batch: Sequence[Sample]) -> Rules:
    given_tensors = torch_is_loaded() and len(batch) > 0 and _holds_tensor(batch[0])
    if not (given_tensors or context.current.get().tensors):
        return NUMPY_RULES
    return RULES.get("torch.Tensor") or NUMPY_RULES


def _item_bytes(value: FillValue, dtype: AnyDtype, path: Path) -> bytes:
    if dtype == BFLOAT16_BITS:
        single = np.frombuffer(bytearray(_item_bytes(value, np.dtype("f4"), path)), "f4")
        return to_bits(to_tensor(single).bfloat16()).tobytes()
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
