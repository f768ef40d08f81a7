"""The default `collate_fn`s."""

from collections.abc import Sequence

from stoker._util.types import Batch, Sample
from stoker.collate.rules import NUMPY_RULES


def default_collate(batch: Sequence[Sample]) -> Batch:
    """Stack a list of samples into NumPy arrays, in the structure and dtypes that torch gives.

    Dicts, namedtuples and dataclasses keep their type, other tuples become lists, and strings are
    left as they are. It warns if floats in a field round an integer of another sample.

    Args:
        batch: Samples of one structure, which hold arrays, tensors, numbers and strings.

    Raises:
        RuntimeError: The samples differ in shape or length. `PadCollate` pads them.
        KeyError: The samples are dicts with different keys.
        TypeError: A sample holds something else, such as `None` or a PIL image.
        ValueError: An integer does not fit in int64, or a column of integers has nulls.
        IndexError: There are no samples.

    Example:
        >>> stoker.default_collate([{"id": 1, "name": "a"}, {"id": 2, "name": "b"}])
        {'id': array([1, 2]), 'name': ['a', 'b']}
    """
    return NUMPY_RULES.collate(batch)


def default_convert(data: Sample) -> Sample:
    """Copy each array, NumPy scalar and tensor in one sample into a NumPy array of its own.

    A loader with `batch_size=None` applies this in place of `default_collate`.

    Args:
        data: One sample. Containers are rebuilt, and all other values are left as they are.

    Example:
        >>> stoker.default_convert({"x": np.float64(1.5), "name": "a"})
        {'x': array(1.5), 'name': 'a'}
    """
    return NUMPY_RULES.convert(data)
