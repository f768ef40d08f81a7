"""Finds the pictures and the labels of a batch, and has the core mix them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stoker import _core
from stoker._util.nested import Path, leaves_of, map_leaves
from stoker._util.tensors import (
    AnyArray,
    AnyDtype,
    is_plain,
    is_tensor,
    name_of_dtype,
    to_bits,
    to_tensor,
)
from stoker._util.types import Batch

_FLOATS = ("float16", "bfloat16", "float32", "float64")


class Choice(NamedTuple):
    """One way to mix a batch."""

    # True for CutMix, and False for MixUp.
    cuts: bool
    alpha: float
    # How likely it is, in proportion to the other choices.
    weight: float = 1.0


@dataclass(frozen=True)
class Mixer:
    """MixUp, CutMix or a random choice of them, as the core runs it."""

    choices: tuple[Choice, ...]
    num_classes: int | None
    # None to find the labels by their place or their name.
    labels_getter: Callable[[Batch], Batch] | None

    def __str__(self) -> str:
        return " or ".join(dict.fromkeys("CutMix" if way.cuts else "MixUp" for way in self.choices))

    def find_fields(
        self, axes: Mapping[Path, int], labels: Path | None = None
    ) -> tuple[Path, Path]:
        """The paths of the pictures and the labels, given the number of axes of each array.

        Raises:
            ValueError: If either is missing.
        """
        pictures = next((path for path, count in axes.items() if count == 4), None)
        if pictures is None:
            raise ValueError(
                f"{self} needs pictures of shape N x C x H x W, and the batch has none"
            )
        if labels is None:
            ranks = {path: rank for path in axes if (rank := _rank_as_labels(path))}
            labels = max(ranks, key=ranks.__getitem__, default=None)
        if labels is None or labels == pictures:
            raise ValueError(
                f"{self} found no labels in the batch. Make them its second field, or give them a "
                "key with 'label' in it, or pass labels_getter"
            )
        return pictures, labels

    def for_core(self, pictures: AnyDtype, labels: AnyDtype) -> tuple[_core.Mixing, AnyDtype]:
        """The core's step for pictures and labels of these dtypes, and the mixed labels' dtype.

        Raises:
            TypeError: If either holds something other than real numbers.
        """
        for dtype in (pictures, labels):
            if dtype.kind not in "biu" and name_of_dtype(dtype) not in _FLOATS:
                raise TypeError(f"{self} mixes real numbers, not {dtype}")
        weights = labels if name_of_dtype(labels) in _FLOATS else np.dtype(np.float32)
        names = [name_of_dtype(dtype) for dtype in (pictures, labels, weights)]
        return _core.Mixing(self.choices, self.num_classes, names), weights

    def mix(
        self,
        batch: Batch,
        key: tuple[int, int, int],
        engine: _core.Engine,
        *,
        in_place: bool = False,
        wrap: Callable[[AnyArray], Batch] = to_tensor,
    ) -> Batch:
        """The mixed batch.

        Args:
            batch: Holds arrays or tensors.
            key: The seed, the epoch and the batch's position, which decide all draws.
            engine: Gives the threads, and the memory of the labels.
            in_place: Whether the pictures may be overwritten.
            wrap: Turns a new array into a tensor.
        """
        fields = {
            path: leaf
            for path, leaf in leaves_of(batch)
            if isinstance(leaf, np.ndarray) or is_tensor(leaf)
        }
        axes = {path: field.ndim for path, field in fields.items()}
        paths = self.find_fields(axes, self._path_from_getter(batch, fields))
        given, labels = (self._as_array(fields[path]) for path in paths)
        pictures, labels = given, np.asarray(labels, labels.dtype.newbyteorder("="), order="C")
        channels_last = not given.flags.c_contiguous and _pixel_major(given).flags.c_contiguous
        if not (in_place and (channels_last or given.flags.c_contiguous)):
            order = "K" if channels_last else "C"
            pictures = given.astype(given.dtype.newbyteorder("="), order)  # type: ignore[call-overload]
        mixing, dtype = self.for_core(pictures.dtype, labels.dtype)
        stored = _bytes_of(_pixel_major(pictures) if channels_last else pictures)
        weights = mixing.apply(
            (stored, pictures.shape, channels_last),
            (_bytes_of(labels), labels.shape),
            dtype,
            key,
            engine,
        )
        results = {paths[1]: weights} | ({} if pictures is given else {paths[0]: pictures})

        def mixed(path: Path, leaf: Batch) -> Batch:
            if path not in results:
                return leaf
            if not is_tensor(leaf):
                return results[path]
            tensor = wrap(results[path])
            return tensor if type(tensor) is type(leaf) else tensor.as_subclass(type(leaf))

        return map_leaves(mixed, batch)

    def _path_from_getter(self, batch: Batch, fields: Mapping[Path, Batch]) -> Path | None:
        if self.labels_getter is None:
            return None
        labels = self.labels_getter(batch)
        for path, field in fields.items():
            if field is labels:
                return path
        raise ValueError(f"the labels_getter of {self} must return one of the batch's own arrays")

    def _as_array(self, field: Batch) -> AnyArray:
        if not is_tensor(field):
            return np.asarray(field)
        if not is_plain(field):
            raise TypeError(f"{self} mixes dense tensors on the CPU that need no gradients")
        return to_bits(field)


def _rank_as_labels(path: Path) -> int:
    """How surely a field holds the labels, by the rules of torchvision. 0 if it does not."""
    if path == (1,):
        return 3
    name = path[-1].lower() if path and isinstance(path[-1], str) else ""
    return (name == "labels") + ("label" in name) if path[:-1] in ((), (1,)) else 0


def _pixel_major(pictures: AnyArray) -> AnyArray:
    return pictures.transpose(0, 2, 3, 1)


def _bytes_of(array: AnyArray) -> AnyArray:
    return array.reshape(-1).view(np.uint8)
