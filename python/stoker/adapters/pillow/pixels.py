"""Pixels that have not been computed yet: a source, and a list of operations on it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from PIL import Image

from stoker import _core
from stoker._util.tensors import AnyArray
from stoker.adapters.pillow.scope import current_scope
from stoker.transforms.descriptions import Description
from stoker.transforms.pillow import INSTALLED_PILLOW

T = TypeVar("T")

# Pillow's C object, the `im` of an image. It has no importable class.
ImagingCore: TypeAlias = Any
# Width and height.
Size: TypeAlias = tuple[int, int]
# Does in Pillow what a step does in the core: it gets the parent's pixels, and gives the result.
Replay: TypeAlias = Callable[[ImagingCore], ImagingCore]

# A longer chain is computed and kept, which bounds the recursion of a replay.
_MAX_DEPTH = 64
# These cost less to repeat for each use than to compute for all of the picture.
_CHEAP_OPERATIONS = frozenset({"crop", "hflip", "vflip", "convert", "transpose"})

# Pillow's C module. Its functions are taken before any of them is replaced.
imaging = Image.core  # type: ignore[attr-defined]
new_core = imaging.new
_tobytes = Image.Image.tobytes


def image_around(core: ImagingCore) -> Image.Image:
    image = Image.Image()
    image._im, image._mode, image._size = core, core.mode, core.size
    return image


def core_bytes(core: ImagingCore) -> bytes:
    return _tobytes(image_around(core))


def filled(core: ImagingCore, data: bytes) -> ImagingCore:
    image_around(core).frombytes(data)
    return core


def core_from_bytes(mode: str, size: Size, data: bytes) -> ImagingCore:
    return filled(new_core(mode, size), data)


class Pixels:
    """An immutable picture. A later edit to an image gives it other `Pixels`, or real ones.

    The mode is "L", "RGB" or "RGBA". It may also be "RGBa", in the middle of a resize of "RGBA".
    """

    __slots__ = (
        "_depth",
        "_is_costly",
        "_replay",
        "_source",
        "_was_computed",
        "mode",
        "operations",
        "parent",
        "size",
    )

    def __init__(
        self,
        mode: str,
        size: Size,
        parent: "Pixels | None",
        operations: Sequence[Description],
        replay: Replay | None,
    ) -> None:
        self.mode, self.size, self.parent = mode, size, parent
        self.operations, self._replay = operations, replay
        # Set for the first of a chain, and for any that has been computed and kept.
        self._source: _core.PictureSource | None = None
        self._was_computed = self._is_costly = False
        self._depth = 0
        if parent is not None:
            self._depth, self._is_costly = parent._depth + 1, parent._is_costly
            for operation in operations:
                self._is_costly |= operation[0] not in _CHEAP_OPERATIONS

    @classmethod
    def of_file(cls, source: _core.PictureSource, decode: Callable[[], ImagingCore]) -> "Pixels":
        """`decode` is for a file whose data turns out to be such that only Pillow can tell."""
        mode = "L" if source.mode == "P" else source.mode
        pixels = cls(mode, source.size, None, (), lambda _: decode())
        pixels._source = source
        return pixels

    @classmethod
    def of_bytes(cls, mode: str, size: Size, data: bytes) -> "Pixels":
        pixels = cls(mode, size, None, (), None)
        pixels._keep(data)
        return pixels

    @classmethod
    def of_core(cls, core: ImagingCore) -> "Pixels":
        """A copy of real pixels."""
        if scope := current_scope():
            scope.was_used = True
        return cls.of_bytes(core.mode, core.size, core_bytes(core))

    @property
    def was_used(self) -> bool:
        """Whether these pixels, or any that derive from them, have been computed."""
        return self._was_computed

    def then(
        self, mode: str, size: Size, operations: Sequence[Description], replay: Replay
    ) -> "Pixels":
        if self._depth >= _MAX_DEPTH:
            self.compute()
        return Pixels(mode, size, self, operations, replay)

    def compute(self) -> None:
        """Compute the pixels now, for several uses."""
        if self._source is None and self.mode != "RGBa":
            self._keep(self._run(_core.PictureSource.run_to_bytes, (), keeps=False))

    def histogram(self) -> list[int]:
        # A contrast is measured on a gray copy, and then applied to the picture itself.
        if self.parent is not None and self.operations == [("convert", "L")]:
            self.parent.compute()
        self.compute()
        assert self._source is not None
        try:
            return self._source.histogram()
        except OSError:
            return self.to_core().histogram()  # type: ignore[no-any-return]

    def to_array(self, operations: Sequence[Description], out: AnyArray | None = None) -> AnyArray:
        """The result of further operations, such as those for a tensor. In `out`, if it fits."""
        return self._run(functools.partial(_core.PictureSource.run, out=out), operations)

    def to_bytes(self) -> bytes:
        return self._run(_core.PictureSource.run_to_bytes, ())

    def to_core(self) -> ImagingCore:
        if self.mode == "RGBa":
            return self.replay()
        return core_from_bytes(self.mode, self.size, self.to_bytes())

    def replay(self) -> ImagingCore:
        """These pixels, with the last step done by Pillow."""
        assert self._replay is not None
        return self._replay(self.parent and self.parent.to_core())

    def _keep(self, data: bytes) -> None:
        self._source = _core.PictureSource.of_pixels(data, *self.size, self.mode)
        self._depth, self._is_costly, self._was_computed = 0, False, True

    def _run(
        self,
        run: Callable[[_core.PictureSource, list[Description], Any], T],
        last: Sequence[Description],
        keeps: bool = True,
    ) -> T:
        """With `keeps`, a costly step that an earlier result has been through is computed once."""
        step, operations = self, list(last)
        while step._source is None:
            if keeps and step._was_computed and step._is_costly and step.mode != "RGBa":
                step.compute()
                break
            step._was_computed = True
            operations[:0] = step.operations
            assert step.parent is not None
            step = step.parent
        assert step._source is not None
        try:
            if not step._was_computed and (scope := current_scope()):
                step._was_computed = True
                scope.before_first_read(step._source)
            return run(step._source, operations, INSTALLED_PILLOW)
        except (OSError, ValueError):
            if self._replay is None:
                raise
        # The core has refused an operation, or has met damage in the file.
        self._keep(core_bytes(self.replay()))
        assert self._source is not None
        return run(self._source, list(last), INSTALLED_PILLOW)
