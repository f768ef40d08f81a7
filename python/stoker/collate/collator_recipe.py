"""What a known collator makes of samples whose fields have certain types."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from stoker import _core
from stoker._util.tensors import AnyArray, AnyDtype, is_tensor, to_bits, to_tensor
from stoker._util.types import Batch, Sample
from stoker.collate.collators import CollatorSettings, NotNativeError, Padding
from stoker.collate.context import PLAIN_ENGINE
from stoker.collate.pad import PaddingRule
from stoker.collate.rules import Rules
from stoker.collate.value_types import ValueType

# One field as the core gives it: stacked, or padded and with its lengths.
Joined: TypeAlias = AnyArray | tuple[AnyArray, AnyArray]
# Makes one field of the batch from the inputs, with the engine's buffers.
_Maker: TypeAlias = Callable[[Sequence[Joined], _core.Engine], AnyArray]
_MADE_UP_LENGTHS = (1, 2)


class IrregularBatchError(Exception):
    """The batch has to go to the collator itself, which may raise."""


class Input(NamedTuple):
    """A field of the samples that the batch needs."""

    key: Hashable
    type: ValueType
    padding: Padding | None

    @property
    def holds_pad_value(self) -> bool:
        assert self.padding is not None
        return bool(np.array(self.padding.value).astype(self.type.dtype) == self.padding.value)

    def rule(self) -> PaddingRule:
        """Without a padding, the rule serves only to learn the lengths."""
        return _rule(self.padding or Padding(0, False, 1, None), self.type.dtype)


class Recipe:
    """Turns the core's outputs for `inputs` into the collator's batch.

    Args:
        collator: The library's own, which is called once.
        container: The class of the samples, or None if they are bare sequences.
        types: The type of each field of a sample. A bare sequence is under `settings.bare_key`.

    Raises:
        NotNativeError: The core cannot give what the collator gives for such samples.
    """

    def __init__(
        self,
        collator: Callable[[list[Sample]], Batch],
        settings: CollatorSettings,
        container: type | None,
        types: Mapping[Hashable, ValueType | None],
        rules: Rules,
    ) -> None:
        kept = settings.kept_keys if container and issubclass(container, dict) else None
        self._settings, self.bare_key = settings, settings.bare_key
        self._types: dict[Hashable, ValueType] = {}
        for key, each in types.items():
            if kept is None or key in kept:
                if each is None:
                    raise NotNativeError(f"gets an unusual type of value as {key!r}")
                self._types[key] = each
        # The fields that hold no numbers, and so must be of the same type in all samples.
        self.ignored = [key for key, each in self._types.items() if each.dtype.hasobject]
        self.inputs: list[Input] = []
        made_up = self._made_up_fields()
        samples = [
            dict.fromkeys(types)
            | {key: self._types[key].example(made_up[key][n]) for key in made_up}
            for n in range(len(_MADE_UP_LENGTHS))
        ]
        try:
            expected = collator(
                [container(each) if container else each[settings.bare_key] for each in samples]
            )
        except Exception as error:
            raise NotNativeError(f"raises for such samples: {error!r:.300}") from error
        self._learn(expected, rules)
        self._verify(made_up, expected)

    def assemble(self, outputs: Sequence[Joined], engine: _core.Engine) -> Batch | None:
        """The batch, or None if the samples' lengths are not as the collator needs them."""
        try:
            return self._assemble(outputs, engine)
        except IrregularBatchError:
            return None

    def _assemble(self, outputs: Sequence[Joined], engine: _core.Engine) -> Batch:
        for number in self._as_long_as_ids:
            if _lengths(outputs[number]).tobytes() != _lengths(outputs[self._ids]).tobytes():
                raise IrregularBatchError
        wrap, fields = self._wrap, dict.fromkeys(self._keys)
        for key, make in self._makers:
            fields[key] = make(outputs, engine) if wrap is None else wrap(make(outputs, engine))
        for key in self._computed:
            fields[key] = self._settings.computed[key](fields)
        if self._container is dict:
            return fields
        # Its constructor would take as long as the copying does.
        batch: Batch = object.__new__(self._container)
        batch.__dict__.update(self._attributes, data=fields)
        return batch

    def _made_up_fields(self) -> dict[Hashable, list[AnyArray]]:
        """Two values for each field, which differ from those of the other fields."""

        def made_up(number: int, key: Hashable, length: int) -> AnyArray:
            shape = [2] * self._types[key].ndim
            shape[:1] = [length] if shape and key in self._settings.paddings else shape[:1]
            return np.full(shape, (2 * number + length) % 100 + 1)

        return {
            key: [made_up(number, key, length) for length in _MADE_UP_LENGTHS]
            for number, key in enumerate(self._types)
        }

    def _learn(self, expected: Batch, rules: Rules) -> None:
        settings = self._settings
        self._container: type[object] = type(expected)
        if self._container not in (dict, *settings.containers):
            raise NotNativeError(f"returns a {self._container.__name__}")
        self._attributes = {**getattr(expected, "__dict__", {}), "data": None}
        self._keys = list(expected)
        self._computed = [
            key
            for key in settings.computed
            if key in expected and expected.get("labels") is not None
        ]
        arrays = {
            key: value
            for key, value in expected.items()
            if value is not None and key not in self._computed
        }
        gives_tensors = all(map(is_tensor, arrays.values()))
        if not arrays or not (gives_tensors or {*map(type, arrays.values())} == {np.ndarray}):
            raise NotNativeError("returns something other than arrays for such samples")
        self._wrap = (rules.wrap or to_tensor) if gives_tensors else None
        self._makers = [
            (key, self._maker(key, _as_array(value).dtype)) for key, value in arrays.items()
        ]
        keys = [each.key for each in self.inputs]
        self._as_long_as_ids = [keys.index(key) for key in settings.as_long_as_ids if key in keys]
        self._ids = self._input(settings.ids) if self._as_long_as_ids else 0

    def _maker(self, key: Hashable, dtype: AnyDtype) -> _Maker:
        settings = self._settings
        if settings.masked_ids is not None and key == settings.masked_ids[0]:
            if dtype != np.int64:
                raise NotNativeError(f"gives labels of {dtype}")
            ids, (_, old, new) = self._maker(settings.ids, dtype), settings.masked_ids
            return lambda outputs, engine: _core.replaced(ids(outputs, engine), old, new, engine)
        if key == settings.mask and key not in self._types:
            left = settings.paddings[settings.ids].left
            return functools.partial(_mask, self._input(settings.ids), left)
        sources = settings.sources.get(key, (key,))
        found = (each for each in sources if each in self._types and each not in self.ignored)
        number = self._input(next(found, key))
        if self.inputs[number].type.dtype.kind == "f" and dtype.kind != "f":
            raise NotNativeError(f"cuts the floats of {key!r} down to integers")
        padding = self.inputs[number].padding
        if padding is None:
            return functools.partial(_stacked, number, dtype)
        refills = not self.inputs[number].holds_pad_value
        return functools.partial(_padded, number, dtype, padding, refills)

    def _input(self, key: Hashable) -> int:
        """The number of the input for a field of the samples. It is added if it is new."""
        if key not in self._types or key in self.ignored:
            raise NotNativeError(f"makes {key!r} in a way that stoker does not know")
        new = Input(key, self._types[key], self._settings.paddings.get(key))
        if new.type.dtype == np.uint64 or (new.padding and new.type.ndim != 1):
            raise NotNativeError(f"gets uint64 as {key!r}, or no plain sequence where it pads")
        if new.padding and new.type.dtype == bool:
            raise NotNativeError(
                f"turns the booleans of {key!r} into integers only if it pads them"
            )
        keys = [each.key for each in self.inputs]
        if key not in keys:
            self.inputs.append(new)
        return [*keys, key].index(key)

    def _verify(self, made_up: Mapping[Hashable, list[AnyArray]], expected: Batch) -> None:
        outputs = [
            _core.join_arrays(
                [array.astype(each.type.dtype) for array in made_up[each.key]],
                each.padding and each.rule(),
                str(each.key),
                PLAIN_ENGINE,
            )
            for each in self.inputs
        ]
        if (batch := self.assemble(outputs, PLAIN_ENGINE)) is None:
            raise NotNativeError("pads to too short a length")
        for key, _ in self._makers:
            ours, theirs = _as_array(batch[key]), _as_array(expected[key])
            if ours.dtype != theirs.dtype or not np.array_equal(ours, theirs):
                raise NotNativeError(f"makes {key!r} in a way that stoker does not know")


@functools.lru_cache(maxsize=64)
def _rule(padding: Padding, dtype: AnyDtype) -> PaddingRule:
    item = np.array(padding.value).astype(dtype).tobytes()
    # A sample over `width` makes the batch twice as wide, which is noticed.
    return PaddingRule((0,), item, padding.left, padding.width or padding.multiple_of, None, False)


def _as_array(value: Batch) -> AnyArray:
    array: AnyArray = to_bits(value) if is_tensor(value) else value
    if array.dtype.kind not in "biuf":
        raise NotNativeError("returns a field of a rare dtype")
    return array


def _lengths(output: Joined) -> AnyArray:
    return output[1] if type(output) is tuple else np.full(len(output), len(output[0]), np.int64)


def _stacked(
    number: int, dtype: AnyDtype, outputs: Sequence[Joined], engine: _core.Engine
) -> AnyArray:
    if isinstance(values := outputs[number], tuple):
        values, lengths = values
        if lengths.min() != values.shape[1]:
            raise IrregularBatchError
    # The dtype of empty lists is the library's to choose.
    if not values.size:
        raise IrregularBatchError
    return values.astype(dtype, copy=False)


def _padded(
    number: int,
    dtype: AnyDtype,
    padding: Padding,
    refills: bool,
    outputs: Sequence[Joined],
    engine: _core.Engine,
) -> AnyArray:
    """With `refills`, the samples' dtype could not hold the value to pad with."""
    output = outputs[number]
    values = output[0] if isinstance(output, tuple) else output
    if not values.size or padding.width not in (None, values.shape[1]):
        raise IrregularBatchError
    values = values.astype(dtype, copy=False)
    if refills:
        values[_mask(number, padding.left, outputs, engine) == 0] = padding.value
    return values


def _mask(number: int, left: bool, outputs: Sequence[Joined], engine: _core.Engine) -> AnyArray:
    output = outputs[number]
    width = (output[0] if isinstance(output, tuple) else output).shape[1]
    return _core.length_mask(_lengths(output), width, left, engine)
