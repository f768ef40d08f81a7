"""Which errors of Python code `on_error` passes over, and what takes a bad sample's place."""

import itertools
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable

from PIL import Image

from stoker._util.shortage import is_shortage
from stoker._util.types import Index, MapDataset, Sample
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
    is_broken_png = type(error) is SyntaxError and error.filename is None
    return (isinstance(error, _BAD_DATA) or is_broken_png) and not is_shortage(error)


def bad_sample(index: Index, error: Exception, path: str | None = None) -> BadSample:
    path = path or getattr(error, "path", None) or getattr(error, "filename", None)
    return BadSample(index, path and str(path), f"{type(error).__name__}: {error}")


def try_sample(
    load: Callable[[], Iterable[Sample]], index: Index, bad: list[BadSample]
) -> list[Sample]:
    """A list of the one sample that `load` gives. If that is bad, it is added to `bad` instead."""
    try:
        return list(load())
    except Exception as error:
        if not is_bad_data(error):
            raise
        bad.append(bad_sample(index, error))
        return []


def replace_missing(
    spec: FetchSpec,
    indices: list[Index],
    found: list[list[Sample]],
    bad: list[BadSample],
    attempt: Callable[[Index, int], list[Sample]],
) -> list[Sample]:
    """A batch's samples under `on_error`, given what `try_sample` has `found` for each index.

    `attempt(index, slot)` tries another sample for a slot. As in the core, that is the next good
    sample of the batch or, failing that, the next one of the dataset.
    """
    good = [slot for slot, sample in enumerate(found) if sample]
    for slot, index in enumerate(indices if spec.on_error == "replace" else ()):
        if found[slot]:
            continue
        in_batch = sorted(good, key=lambda other: (other - slot) % len(found))
        candidates = itertools.chain(
            (indices[other] for other in in_batch), _following(index, spec.dataset)
        )
        for candidate in itertools.islice(candidates, _MAX_REPLACEMENT_TRIES):
            if stand_in := attempt(candidate, slot):
                found[slot] = stand_in
                break
        else:
            raise OSError(
                f"sample {index!r} is bad ({bad[0].cause}), and no sample could take its place"
            )
    return list(itertools.chain.from_iterable(found))


def _following(index: Index, dataset: MapDataset) -> Iterable[int]:
    count = len(dataset) if hasattr(dataset, "__len__") and hasattr(index, "__index__") else 0
    return ((int(index) + step) % count for step in range(1, count))
