"""The span of a loader's call, in which one thread defers its pictures."""

import os
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import PIL
from PIL import Image

from stoker import _core
from stoker._util.registry import load_adapter
from stoker._util.text import printable
from stoker.adapters.pillow import patches

T = TypeVar("T")

# Deferring rests on how these versions use `Image.im`, which is no public interface.
_PILLOW_VERSIONS = range(11, 14)
# A dataset could force pixels at ever new places, as through `exec`.
_MAX_NOTES = 20
_OUTLIVED = (
    "a picture was still unused at the end of its batch, which forced the pixels. Crop and resize "
    "it before it goes into a shuffle buffer, a cache or the batch"
)


def why_unsupported() -> str | None:
    if int(PIL.__version__.partition(".")[0]) in _PILLOW_VERSIONS:
        return None
    first, last = _PILLOW_VERSIONS[0], _PILLOW_VERSIONS[-1]
    return f"that needs Pillow {first} to {last}, and this is {PIL.__version__}"


def load_adapters() -> None:
    """Load the adapters that have patches, for those libraries that the user has imported."""
    if "torchvision.transforms" in sys.modules:
        load_adapter("torchvision")


@dataclass
class PictureCounts:
    deferred: int = 0
    # How often Pillow had to do the work, by a text that says where, and what to change.
    not_deferred: Counter[str] = field(default_factory=Counter)

    def note(self, text: str, count: int = 1) -> None:
        if text in self.not_deferred or len(self.not_deferred) < _MAX_NOTES:
            self.not_deferred[text] += count

    def merge(self, other: "PictureCounts") -> None:
        self.deferred += other.deferred
        for text, count in other.not_deferred.items():
            self.note(text, count)

    def lines(self) -> list[str]:
        notes = self.not_deferred.most_common()
        return [f"{count:,} time{'s' * (count != 1)}, {printable(text)}" for text, count in notes]


class Scope:
    """One fetcher's deferring. It is in force only inside `run`.

    In a worker process the patches stay, so a picture may stay lazy until the end of the next call.
    That spares computing what a generator's variables still hold as it yields.
    """

    def __init__(
        self, cache: _core.Cache | None = None, *, in_worker_process: bool = False
    ) -> None:
        self.cache = cache
        self._in_worker_process = in_worker_process
        if in_worker_process:
            patches.acquire()
        self.counts = PictureCounts()
        # Whether the last call has met any picture.
        self.was_used = False
        # For adapters to keep what they have worked out, until the call ends.
        self.memo: dict[object, object] = {}
        # The same for the whole epoch, by the object that it is about.
        self.epoch_memo: weakref.WeakKeyDictionary[object, object] = weakref.WeakKeyDictionary()
        self._images: list[weakref.ref[Image.Image]] = []
        self._earlier_images: list[weakref.ref[Image.Image]] = []
        self._last_read: _core.PictureSource | None = None
        # A running mean of whether pictures were read at several places, as for several views.
        self._read_apart = 0.0

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        load_adapters()
        outer, self.was_used = _thread.scope, False
        has_failed = True
        patches.acquire()
        try:
            _thread.scope = self
            result = function(*arguments)
            has_failed = False
            return result
        finally:
            _thread.scope = None
            try:
                self._finish_pictures(has_failed)
            finally:
                _thread.scope = outer
            # Not after an error above: a picture that is still lazy needs the patches for good.
            patches.release()

    def track(self, image: Image.Image) -> None:
        """Note a picture that holds a `LazyCore`."""
        self._images.append(weakref.ref(image))

    def count_picture(self) -> None:
        self.was_used = True
        self.counts.deferred += 1

    def before_first_read(self, source: _core.PictureSource) -> None:
        """Decode all of a file at once if the last ones were read at several places."""
        if self._last_read is not None:
            self._read_apart += (self._last_read.is_read_apart - self._read_apart) / 4
        self._last_read = source
        if self._read_apart > 0.4:
            source.decode_whole()

    def _finish_pictures(self, has_failed: bool) -> None:
        """Make plain PIL images of those that outlive the call."""
        images, self._images, self._last_read = self._images, [], None
        if self._in_worker_process:
            images, self._earlier_images = self._earlier_images, images
        self.memo.clear()
        for reference in images:
            if (image := reference()) is not None and hasattr(type(image._im), "make_real"):
                core: Any = image._im
                # After an error it is the traceback that holds them.
                if not has_failed and core.pixels is not None and not core.pixels.was_used:
                    self.counts.note(_OUTLIVED)
                image._im = core.make_real()


class _Thread(threading.local):
    scope: Scope | None = None


_thread = _Thread()


def current_scope() -> Scope | None:
    return _thread.scope


if hasattr(os, "register_at_fork"):
    # The child of a dataset that forks never comes to the end of the loader's call.
    os.register_at_fork(after_in_child=lambda: setattr(_thread, "scope", None))
