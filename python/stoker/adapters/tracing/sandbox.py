"""Runs a copy of one of the user's functions, which can name nothing but stand-ins."""

import builtins
import dis
import functools
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import NamedTuple

from stoker._util.text import printable
from stoker._util.types import Sample
from stoker.adapters.tracing.recorder import Operand, Recorder, TraceEnd
from stoker.adapters.tracing.symbols import Arguments, ByIdentity, Keywords, symbol_of

# Marks the globals of a copy, and holds the function that it was copied from.
ORIGINAL = "<original>"

# Their Python code is not followed: it would end the trace anyway, at a line that means nothing.
_CLOSED_PACKAGES = frozenset(
    {"numpy", "pandas", "PIL", "stoker", "torch", *sys.stdlib_module_names}
)
_OPEN_MODULES = (
    "collections",
    "collections.abc",
    "_collections_abc",
    "torch.nn.modules.module",
    "torch.utils.data.dataset",
)
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})

# What stand-ins cannot intercept, by the instruction.
_OBJECTIONS = {
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL"), "it assigns to a global variable"),
    **dict.fromkeys(("MATCH_CLASS", "MATCH_MAPPING", "MATCH_SEQUENCE"), "it matches a pattern"),
}
# What may come between the start of an `except` clause and the test of the exception's class.
_NAMING = ("LOAD_GLOBAL", "LOAD_ATTR", "BUILD_TUPLE", "NOP", "EXTENDED_ARG")


class _Scan(NamedTuple):
    """What a function's bytecode shows, with that of the functions inside it."""

    global_names: frozenset[str]
    # Each with its line.
    objections: list[tuple[str, int]]
    identity_tests: list[tuple[tuple[type, ...], int]]
    # Whether a loop could catch the end of the trace, and try again for ever.
    may_retry: bool
    has_handler: bool


def _all_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _all_code(constant)


@functools.lru_cache(maxsize=256)
def _scan(code: CodeType) -> _Scan:
    names, objections, tests = set(), [], []
    catches_all = has_handler = loops = False
    for part in _all_code(code):
        instructions = list(dis.get_instructions(part))
        for at, each in enumerate(instructions):
            line = (each.positions and each.positions.lineno) or part.co_firstlineno
            loops |= "JUMP_BACKWARD" in each.opname
            if each.opname == "LOAD_GLOBAL":
                names.add(each.argval)
            elif each.opname in _OBJECTIONS:
                objections.append((_OBJECTIONS[each.opname], line))
            elif each.opname in ("STORE_DEREF", "DELETE_DEREF") and each.argval in code.co_freevars:
                objections.append(("it assigns to a nonlocal variable", line))
            elif each.opname == "IS_OP" and (types := _confusable(instructions[at - 1])):
                tests.append((types, line))
            elif each.opname == "PUSH_EXC_INFO":
                has_handler = True
                # A named class is a stand-in, and so catches nothing. Other handlers could hide an
                # error that only a stand-in causes.
                after = next(
                    other for other in instructions[at + 1 :] if other.opname not in _NAMING
                )
                if after.opname != "CHECK_EXC_MATCH":
                    catches_all = True
                    line = (after.positions and after.positions.lineno) or line
                    objections.append(("it has a bare `except`, a `finally` or a `with`", line))
    return _Scan(frozenset(names), objections, tests, catches_all and loops, has_handler)


def _confusable(operand: dis.Instruction) -> tuple[type, ...]:
    """The types of data that might be the very object which an instruction loads for `is`."""
    if operand.opname != "LOAD_CONST":
        return bool, int, str, bytes
    return () if operand.argval is None else (type(operand.argval),)


class Function(ByIdentity):
    """A function written in Python."""

    def describe(self) -> str:
        return f"{self.real.__globals__.get('__name__')}.{self.real.__qualname__}"

    def call(self, arguments: Arguments, keywords: Keywords) -> Operand:
        function, recorder = self.real, self.recorder
        module = str(function.__globals__.get("__name__"))
        if module.partition(".")[0] in _CLOSED_PACKAGES and module not in _OPEN_MODULES:
            self.refuse("calls")
        code, scan = function.__code__, _scan(function.__code__)
        for reason, line in scan.objections[:1]:
            recorder.objection = recorder.objection or TraceEnd(reason, code.co_filename, line)
            if scan.may_retry:
                raise recorder.objection
        # The handlers of the libraries that are followed draw nothing, and have no effects.
        recorder.handles_errors |= scan.has_handler and module not in _OPEN_MODULES
        for types, line in scan.identity_tests:
            test = TraceEnd("it may compare the data with `is`", code.co_filename, line)
            recorder.identity_tests.append((types, test))
        # Reloading a module in a notebook replaces these in the functions that exist.
        recorder.assume.entry(function, "__code__")
        recorder.assume.entry(function, "__defaults__")
        cells = tuple(_copy_cell(recorder, cell) for cell in function.__closure__ or ())
        defaults = tuple(map(recorder.wrap, function.__defaults__ or ()))
        namespace = _copy_globals(recorder, function, scan.global_names)
        # With code of its own, so that the interpreter keeps what it has learnt of the original.
        copy = FunctionType(code.replace(), namespace, None, defaults, cells)
        named = function.__kwdefaults__ or {}
        copy.__kwdefaults__ = {name: recorder.wrap(value) for name, value in named.items()}
        before = _bindings(namespace, cells)
        result = copy(*arguments, **keywords)
        # The scan knows the instructions that assign, but a later Python may have others.
        if _bindings(namespace, cells) != before and recorder.objection is None:
            raise TraceEnd("it assigns to a variable outside the function")
        return result


def _bindings(namespace: dict[str, Operand], cells: tuple[CellType, ...]) -> list[int]:
    contents = [cell.cell_contents for cell in cells if _is_filled(cell)]
    return [id(value) for value in (*namespace.values(), *contents)]


def _is_filled(cell: CellType) -> bool:
    """Comparing it with an empty cell calls no method of its contents."""
    return cell != CellType()


def _copy_globals(
    recorder: Recorder, function: Sample, names: frozenset[str]
) -> dict[str, Operand]:
    namespace: dict[str, Operand] = {
        "__builtins__": {"__import__": recorder.wrap(builtins.__import__)},
        ORIGINAL: function,
    }
    for name in names:
        for scope in (function.__globals__, function.__builtins__):
            recorder.assume.entry(scope, name)
            if name in scope:
                namespace[name] = recorder.wrap(scope[name])
                break
    return namespace


def _copy_cell(recorder: Recorder, cell: CellType) -> CellType:
    try:
        value = cell.cell_contents
    except ValueError:
        return CellType()

    def is_same() -> bool:
        return _is_filled(cell) and cell.cell_contents is value

    if not issubclass(type(value), type):
        recorder.assume.value(is_same)
    return CellType(recorder.wrap(value))


def implicit_super_arguments() -> Arguments:
    """The class and the object for a `super()` in the innermost of the traced functions."""
    frame = next(each for each, _ in traceback.walk_stack(None) if ORIGINAL in each.f_globals)
    owner, instance = (frame.f_locals[name] for name in ("__class__", frame.f_code.co_varnames[0]))
    if symbol_of(owner) is None:
        raise TraceEnd("it calls super() outside a class")
    return owner, instance


def describe_ending(error: BaseException, function: FunctionType) -> str:
    """Where and why a trace has ended. `function` is blamed if no line of the user's is."""
    if isinstance(error, TraceEnd):
        reason, *place = error.args
    else:
        reason, place = f"with stand-ins it raises {type(error).__name__}: {error}", []
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if ORIGINAL in frame.f_globals
    ]
    own = [each for each in lines if not each[0].startswith(_LIBRARY_FOLDERS)]
    code = function.__code__
    file, line = place or (own or lines[:1] or [(code.co_filename, code.co_firstlineno)])[-1]
    text = linecache.getline(file, line).strip()
    return printable(f"{file}:{line}, where {reason:.200}" + (f": `{text:.100}`" if text else ""))
