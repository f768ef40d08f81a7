"""Names the functions that users pass."""

import functools


def name_of(function: object) -> str:
    """The qualified name of a function, of the one inside a `partial`, or of a callable's class."""
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__qualname__", type(function).__qualname__))
