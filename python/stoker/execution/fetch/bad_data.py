"""What `on_error` passes over in Python code, and what takes its place."""

import itertools
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable
from typing import Any

from PIL import Image

from stoker.execution.fetch.result import BadSample
from stoker.plan.settings import FetchSpec

_MAX_REPLACEMENT_TRIES = 100
# Anything else is taken for a bug.
_BAD_DATA = (
    OSError,
    EOFError,
    UnicodeDecodeError,
    json.JSONDecodeError,
    zipfile.BadZipFile,
    zlib.error,
    Image.DecompressionBombError,
)


def is_bad_data(error: Exception) -> bool:
    # Pillow reports a broken PNG as a SyntaxError. The compiler's own name their source.
    return isinstance(error, _BAD_DATA) or (type(error) is SyntaxError and error.filename is None)


def bad_sample(index: Any, error: Exception, path: Any = None) -> BadSample:
    path = path or getattr(error, "path", None) or getattr(error, "filename", None)
    return BadSample(index, path and str(path), f"{type(error).__name__}: {error}")


def attempting(load: Callable[[], Iterable[Any]], index: Any, bad: list[BadSample]) -> list[Any]:
    """A list of the one sample, or of none."""
    try:
        return list(load())
    except Exception as error:
        if not is_bad_data(error):
            raise
        bad.append(bad_sample(index, error))
        return []


def settle(
    spec: FetchSpec,
    indices: list[Any],
    found: list[list[Any]],
    bad: list[BadSample],
    attempt: Callable[[Any, int], list[Any]],
) -> list[Any]:
    """A batch's samples, given what was `found` for each index. `attempt` tries one for a slot.

    The core's rule picks stand-ins: the next good sample of the batch, or the next of the dataset.
    """
    good = [slot for slot, sample in enumerate(found) if sample]
    for slot, index in enumerate(indices if spec.on_error == "replace" else ()):
        if found[slot]:
            continue
        mates = [
            indices[mate] for mate in sorted(good, key=lambda mate: (mate - slot) % len(found))
        ]
        candidates = itertools.chain(mates, _following(index, spec.dataset))
        for candidate in itertools.islice(candidates, _MAX_REPLACEMENT_TRIES):
            if stand_in := attempt(candidate, slot):
                found[slot] = stand_in
                break
        else:
            raise OSError(
                f"sample {index!r} is bad ({bad[0].cause}), and no sample could take its place"
            )
    return list(itertools.chain.from_iterable(found))


def _following(index: Any, dataset: Any) -> Iterable[int]:
    count = len(dataset) if hasattr(dataset, "__len__") and hasattr(index, "__index__") else 0
    return ((int(index) + step) % count for step in range(1, count))
