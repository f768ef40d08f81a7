"""Describes a recipe to the core for a whole record, with what it does to the annotations."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from stoker._util.patching import mentioned_names
from stoker._util.registry import Table
from stoker._util.tensors import AnyDtype
from stoker._util.types import Sample
from stoker.transforms.base import Step, is_stokers
from stoker.transforms.descriptions import Describe, Described, Description, Input, NotNativeError
from stoker.transforms.detection import LabelsGetter, RandomIoUCrop, SanitizeBoundingBoxes
from stoker.transforms.roles import Role, Roles, keys_of, label_keys, packed, precision

# How many objects deep a recipe is searched for another library's transforms.
_SEARCH_DEPTH = 8


class RecordDescriber:
    """Describes a recipe's steps one after the other, and tracks what they make of each field."""

    def __init__(self, roles: Roles, is_dict: bool) -> None:
        self.roles = dict(roles)
        #: The fields that lose rows along with boxes or key points.
        self.labels: set[Hashable] = set()
        #: Whether a step has asked for plain tensors in place of its library's own types.
        self.is_plain = False
        self._is_dict = is_dict
        # How many containers hold the step that is being described, itself included.
        self._depth = 0

    def __call__(self, step: Step, given: Input, describe: Describe) -> Described:
        """Describe a known step. `describe` does that for a single picture."""
        self._depth += 1
        try:
            self.check_followable(step)
            if (library := RECORD_LIBRARIES.get(package_of(type(step)))) is not None:
                return library.describe(step, given, describe, self)
            if isinstance(step, RandomIoUCrop):
                self.sole("boxes")
                return step._steps(), given.form
            if isinstance(step, SanitizeBoundingBoxes):
                return self.sanitize("boxes", step.labels_getter, step), given.form
            return describe(step, given)
        finally:
            self._depth -= 1

    def check_followable(self, step: Step) -> None:
        """Raises `NotNativeError` for a step whose result no annotation could describe."""
        has_annotations = any(role.is_annotation for role in self.roles.values())
        if has_annotations and type(step).__name__ == "AugMix":
            raise NotNativeError("blends copies that it moves apart, so no mask or box can follow")

    def number(self, key: Hashable) -> int:
        """What the core calls a field."""
        return list(self.roles).index(key)

    def sole(self, kind: str) -> Hashable:
        if len(keys := keys_of(self.roles, kind)) != 1:
            raise NotNativeError(f"needs one column of {kind}, and the record has {len(keys)}")
        return keys[0]

    def update(self, key: Hashable, role: Role) -> None:
        if self._depth > 1 and role != self.roles[key]:
            raise NotNativeError("changes the annotations' types or format for only some samples")
        self.roles[key] = role

    def edit(self, key: Hashable, **changes: str | bool) -> Description:
        return "EditCoordinates", {"list": self.number(key), **changes}

    def cast(self, key: Hashable, dtype: AnyDtype) -> list[Description]:
        role = self.roles[key]
        if dtype == role.dtypes[-1]:
            return []
        self.update(key, role._replace(dtypes=(*role.dtypes, dtype)))
        return [] if role.kind == "mask" else [self.edit(key, precision=precision(dtype))]

    def sanitize(
        self,
        kind: str,
        getter: LabelsGetter,
        limits: object,
        record: Sample | None = None,
    ) -> list[Description]:
        """The step that drops bad boxes or points. `limits` may have `min_size` and `min_area`.

        Without a `record`, the getter is shown stand-ins, with which it can do nothing but choose.
        """
        key = self.sole(kind)
        if record is not None:
            labels = label_keys(getter, record)
        else:
            stand_ins = packed({each: object() for each in self.roles}, self._is_dict)
            try:
                labels = label_keys(getter, stand_ins)
            except Exception as error:  # The user's function may raise anything.
                raise NotNativeError(f"has labels that are known only later: {error}") from error
        labels = [label for label in labels if label != key]
        if not all(self.roles[each].has_rows for each in (key, *labels)):
            raise NotNativeError("needs fields with one row for each object")
        self.labels.update(labels)
        settings = {name: getattr(limits, name, 0) for name in ("min_size", "min_area")}
        numbers = {"list": self.number(key), "labels": [*map(self.number, labels)]}
        return [("Sanitize", settings | numbers)]


@dataclass(frozen=True)
class RecordLibrary:
    """How another library's transforms treat a record. They know a field's role by its type."""

    #: As `RecordDescriber.__call__`.
    describe: Callable[[Step, Input, Describe, RecordDescriber], Described]
    #: A field in the library's type for its role, given the (height, width) of the picture.
    wrap: Callable[[Sample, Role, tuple[int, int]], Sample]
    #: The role as a value of such a type states it.
    role_of: Callable[[Sample, Role], Role]
    #: Calls one of the library's steps on a sample with fields of these roles.
    call: Callable[[Step, Sample, Roles], Sample]


#: By top-level package.
RECORD_LIBRARIES: Table[RecordLibrary] = Table()


def package_of(value: object) -> str:
    """The top-level package of a module, a class or a function."""
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
    return str(name).partition(".")[0]


def record_library(recipe: Step | None) -> RecordLibrary | None:
    """The library whose transforms the recipe holds, also inside the user's functions and objects.

    Given plain arrays, those would move the picture and silently leave its annotations behind.
    """
    level: list[object] = [recipe]
    seen: dict[int, object] = {}
    for _ in range(_SEARCH_DEPTH):
        level = [seen.setdefault(id(value), value) for value in level if id(value) not in seen]
        for value in level:
            owners = [value] if inspect.ismodule(value) or inspect.isroutine(value) else []
            for owner in (*owners, *type(value).__mro__):
                if (library := RECORD_LIBRARIES.get(package_of(owner))) is not None:
                    return library
        level = [held for value in level for held in _held_by(value)]
    return None


def _held_by(value: object) -> Iterator[object]:
    """What code may call through `value`."""
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        yield from (item for item, _ in zip(items, range(1000), strict=False) if _is_code(item))
    elif inspect.isfunction(value):
        for cell in value.__closure__ or ():
            # A cell is empty until its variable is assigned.
            with contextlib.suppress(ValueError):
                yield cell.cell_contents
        yield from map(value.__globals__.get, mentioned_names(value.__code__))
        yield value.__defaults__
    elif inspect.ismethod(value):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif callable(value) and not isinstance(value, type):
        yield from getattr(value, "__dict__", {}).values()
        if not is_stokers(value):
            yield from (getattr(type(value), name, None) for name in ("__call__", "forward"))


def _is_code(value: object) -> bool:
    return callable(value) or isinstance(value, list | tuple | dict)
