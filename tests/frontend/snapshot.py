"""Record everything that a program can reach, so that two runs can be compared."""

import collections
import io
import itertools
import random
from types import FunctionType, MethodType, ModuleType

import numpy as np
from frontend.program import FUNCTION_NAME

NUMBERS = (int, float, complex, np.number, np.bool_)
NOT_THE_PROGRAMS = ("__builtins__", "__warningregistry__", "fuse", "run_cell")
TOLERANCE = 1e-11  # Only float64 values are rounded differently, and only under names with "inexact" in them.


class Snapshot:
    """`facts` maps a path, such as `model.u`, to a description and the numbers there."""

    def __init__(self, namespace, outcome):
        self.facts = {"stdout": (outcome.stdout, None), "the error": (_described(outcome.error), None)}
        self._seen, self._arrays = {}, []
        self._visit("the result", outcome.value)
        for name in sorted(namespace.keys() - NOT_THE_PROGRAMS):
            self._visit(name, namespace[name])
        for (path, array), (other_path, other) in itertools.combinations(self._arrays, 2):
            if np.shares_memory(array, other):
                self.facts[f"the memory of {path} and {other_path}"] = ("shared", None)
        del self._seen, self._arrays

    def differences(self, wanted):
        for path in {**wanted.facts, **self.facts}:
            got, want = (each.facts.get(path, ("absent", None)) for each in (self, wanted))
            if got[0] != want[0] or not _are_equal(got[1], want[1], "inexact" in path):
                yield f"{path}: fused has {_shown(*got)}, and plain has {_shown(*want)}"

    def _visit(self, path, value):
        kind = f"{type(value).__module__}.{type(value).__qualname__}"
        if isinstance(value, NUMBERS):
            self.facts[path] = (kind, value)
        elif value is None or isinstance(value, str | ModuleType | np.ufunc):
            self.facts[path] = (f"{kind} {value!r}", None)
        elif id(value) in self._seen:
            self.facts[path] = (f"the same object as {self._seen[id(value)][0]}", None)
        else:
            if not _is_constant(value):
                self._seen[id(value)] = (path, value)  # Holding the value keeps its id from being reused.
            self.facts[path] = (f"{kind} {_state(value)}", value.copy() if isinstance(value, np.ndarray) else None)
            if isinstance(value, np.ndarray):
                self._arrays.append((path, value))
            for step, part in _parts(value):
                self._visit(path + step, part)


def _is_constant(value):
    """Python itself may or may not share such a tuple."""
    return type(value) is tuple and all(each is None or isinstance(each, (str, *NUMBERS)) for each in value)


def _described(error):
    if error is None:
        return "none"
    return f"{type(error).__name__}: {error}" + (f", from {_described(error.__cause__)}" if error.__cause__ else "")


def _state(value):
    if isinstance(value, np.ndarray):
        strides = [stride for stride, length in zip(value.strides, value.shape, strict=True) if length > 1]
        return f"{value.dtype.str} {value.shape} strides={value.size and strides} writeable={value.flags.writeable}"
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, random.Random):
        return hash(value.getstate()[1])
    if isinstance(value, io.StringIO):
        return value.getvalue()
    if isinstance(value, itertools.count):
        return repr(value)
    if isinstance(value, type | FunctionType):
        return value.__name__
    return list(vars(value)) if type(value).__module__ == "generated" and hasattr(value, "__dict__") else ""


def _parts(value):
    if isinstance(value, list | tuple | collections.deque):
        yield from ((f"[{number}]", each) for number, each in enumerate(value))
    elif isinstance(value, dict):
        for number, (key, each) in enumerate(value.items()):
            yield f".keys()[{number}]", key
            yield f"[{key!r}]" if isinstance(key, str) else f".values()[{number}]", each
    elif isinstance(value, MethodType):
        yield ".__self__", value.__self__
    elif isinstance(value, FunctionType):
        if value.__module__ == "generated" and value.__name__ != FUNCTION_NAME:
            yield from _function_parts(value)
    elif isinstance(value, type):
        if value.__module__ == "generated":
            yield from ((f".{name}", each) for name, each in vars(value).items() if not name.startswith("_"))
    elif type(value).__module__ == "generated":
        names = value.__slots__ if hasattr(value, "__slots__") else vars(value)
        yield from ((f".{name}", getattr(value, name)) for name in names)


def _function_parts(function):
    yield ".__defaults__", function.__defaults__
    yield ".__kwdefaults__", function.__kwdefaults__
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield f".closure.{name}", cell.cell_contents
        except ValueError:
            yield f".closure.{name}", "empty"


def _are_equal(got, want, is_inexact):
    if want is None or (got.tobytes() == want.tobytes() if isinstance(want, np.ndarray) else got == want):
        return True
    if is_inexact:
        return np.allclose(got, want, rtol=TOLERANCE, atol=0, equal_nan=True)
    return not isinstance(want, int) and np.array_equal(got, want, equal_nan=True)


def _shown(description, numbers):
    return repr(description) if numbers is None else f"{description} {np.asarray(numbers).tolist()}"
