"""Takes the place of a known collator for samples that Python code has made."""

import itertools
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from stoker import _core
from stoker._util.tensors import AnyArray, to_bits, torch_is_loaded
from stoker._util.types import Batch, Sample
from stoker.collate.collator_recipe import Input, IrregularBatchError, Joined, Recipe
from stoker.collate.collators import CollatorSettings, NotNativeError
from stoker.collate.context import current_engine
from stoker.collate.rules import Rules
from stoker.collate.value_types import ValueType, value_type

# Samples whose types keep changing are not worth a recipe each.
_MAX_RECIPES = 32


class KnownCollator:
    """A `collate_fn` that gives the batches of `collator`, which `read` describes.

    Raises:
        NotNativeError: The collator has settings that the core cannot follow.
    """

    def __init__(
        self,
        collator: Callable[[Batch], Batch],
        read: Callable[[object], CollatorSettings],
        rules: Rules,
    ) -> None:
        self._collator, self._read, self._rules = collator, read, rules
        self._read_settings()

    def recipe(self, container: type | None, types: Mapping[Hashable, ValueType | None]) -> Recipe:
        """The recipe for samples of these types. It raises `NotNativeError` if there is none."""
        return Recipe(self._collator, self.settings, container, types, self._rules)

    def __call__(self, samples: Sequence[Sample]) -> Batch:
        if self._is_as_quick(samples):
            return self._collator(samples)
        try:
            recipe, fields = self._recipe_for(samples)
            engine = current_engine()
            outputs = [_joined(fields, each, engine) for each in recipe.inputs]
            batch = recipe.assemble(outputs, engine)
        except (IrregularBatchError, NotNativeError):
            batch = None
        return self._collator(samples) if batch is None else batch

    def _is_as_quick(self, samples: Sequence[Sample]) -> bool:
        """Whether the collator would only stack arrays, at which the core is no better."""
        if self.settings.paddings or type(samples) is not list or not samples:
            return False
        return type(samples[0]) is dict and list not in map(type, samples[0].values())

    def _read_settings(self) -> None:
        self.settings = self._read(self._collator)
        self._recipes: dict[Hashable, Recipe | None] = {}
        self._watch = _core.Watch()
        for container in self.settings.watched:
            self._watch.add(container)

    def _recipe_for(
        self, samples: Sequence[Sample]
    ) -> tuple[Recipe, Sequence[Mapping[Hashable, Sample]]]:
        """The recipe, and the samples as mappings."""
        if self._watch.has_changed():
            self._read_settings()
        if type(samples) is not list or len(set(map(type, samples))) != 1:
            raise IrregularBatchError
        container: type | None = type(samples[0])
        if container in self.settings.containers:
            samples = [sample.data for sample in samples]
        elif container is not dict:
            if self.settings.bare_key is None:
                raise IrregularBatchError
            container, samples = None, [{self.settings.bare_key: sample} for sample in samples]
        first = samples[0]
        types = {key: value_type(value) for key, value in first.items()}
        default_dtype = torch_is_loaded() and sys.modules["torch"].get_default_dtype()
        signature = container, default_dtype, *types.items()
        if signature not in self._recipes and len(self._recipes) < _MAX_RECIPES:
            self._recipes[signature] = None
            self._recipes[signature] = self.recipe(container, types)
        recipe, keys = self._recipes.get(signature), first.keys()
        if recipe is None or any(sample.keys() != keys for sample in samples):
            raise IrregularBatchError
        if any(len({type(sample[key]) for sample in samples}) > 1 for key in recipe.ignored):
            raise IrregularBatchError
        return recipe, samples


def _joined(
    samples: Sequence[Mapping[Hashable, Sample]], field: Input, engine: _core.Engine
) -> Joined:
    """One field of the samples, stacked or padded."""
    values, (form, dtype, ndim) = [sample[field.key] for sample in samples], field.type
    if len(set(map(type, values))) > 1:
        raise IrregularBatchError
    try:
        if ndim == 0 and form in ("python", "scalar"):
            return np.array(values, dtype)
        rule = field.padding and field.rule()
        if form == "tensor" and (rule is None or _need_no_padding(values, rule.multiple_of)):
            if len({value.dtype for value in values}) > 1:
                raise IrregularBatchError
            return to_bits(sys.modules["torch"].stack(values))
        arrays = _arrays(values, field.type)
        joined: Joined = _core.join_arrays(arrays, rule, "", engine)
    except (OverflowError, RuntimeError, TypeError, ValueError) as error:
        # The shapes or dtypes differ, or a tensor is not plain.
        raise IrregularBatchError from error
    return joined


def _need_no_padding(tensors: list[Sample], multiple_of: int) -> bool:
    shape = tensors[0].shape
    return shape[0] % multiple_of == 0 and all(tensor.shape == shape for tensor in tensors)


def _arrays(values: list[Sample], kind: ValueType) -> list[AnyArray]:
    if kind.form == "tensor":
        return [to_bits(value.contiguous()) for value in values]
    if kind.form == "array":
        return [np.asarray(value, order="C") for value in values]
    if kind.ndim == 1 and kind.dtype.kind == "i":
        arrays = [array for array in map(_core.pick_integers, values) if array is not None]
        if len(arrays) == len(values):
            return arrays
    elif kind.ndim == 1 and len(set(map(type, itertools.chain.from_iterable(values)))) == 1:
        return [np.array(value, kind.dtype) for value in values]
    raise IrregularBatchError
