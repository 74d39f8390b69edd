"""Read from outside a region, and write down, as flat Python, how a later run makes sure of the same.

Each read follows an access path from the region's scope. For `x * GAIN`, the lines are much like:

    x = scope[0]
    if type(x) is not ndarray: return [0, type(x)]
    if x.shape != (1024,): return [1, x.shape]
    gain = namespace['GAIN']
    if type(gain) is not float: return [4, type(gain)]
    if gain != 2.0: return [5, gain]

A guard that fails returns its number and what it saw. Arithmetic on plain numbers, such as `0.9**t`, goes into the
same lines, so it is done on every run and needs no guard.
"""

import functools
import random
import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from workbench.frontend.changing_sizes import Axis, ShapeHistory
from workbench.frontend.key import Key
from workbench.frontend.lazy import LazyArray
from workbench.frontend.values import ABSENT, Bound, GraphBreak, Host, Outside, Variable, is_immutable
from workbench.ir.indices import Symbol
from workbench.ir.layout import Layout
from workbench.runtime.arrays import kernels_can_take
from workbench.runtime.script import Script

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# Their methods that only draw. Others, such as `shuffle` and `seed`, are left to Python.
DRAWS = frozenset(
    """random standard_normal normal uniform integers randint rand randn random_sample choice permutation exponential
    standard_exponential poisson binomial beta gamma standard_gamma lognormal laplace logistic geometric chisquare
    standard_t standard_cauchy rayleigh weibull pareto gumbel triangular vonmises multinomial dirichlet
    multivariate_normal gauss randrange normalvariate expovariate""".split()
)
_HEAP_TYPE = 1 << 9  # the flag of a class that a `class` statement could have made


@dataclass(frozen=True)
class Guard:
    subject: str
    expected: str = ""
    is_on_value: bool = False
    is_on_shape: bool = False

    def describe(self, seen: Any) -> str:
        change = f" from {self.expected} to {_shown(seen)}" if self.expected else ""
        return f"{self.subject} changed{change}"


def _shown(value: Any) -> str:
    if isinstance(value, type):
        return value.__name__
    return str(value) if isinstance(value, np.dtype) else reprlib.repr(value)


class History:
    """What the traces of one place in the code have read, by path. A value that has once changed is not trusted."""

    def __init__(self) -> None:
        self._last: dict[str, str | bytes] = {}
        self.changing: set[str] = set()
        self.shapes: ShapeHistory | None = None  # if sizes that change may become symbols

    def has_changed(self, path: str, value: str | bytes) -> bool:
        if self._last.setdefault(path, value) != value:
            self.changing.add(path)
        return path in self.changing


class Guards:
    def __init__(self, history: History | None = None) -> None:
        """With no `history`, nothing counts as changing."""
        self.script, self.history = Script("region", ["scope"]), history
        self.table: list[Guard] = []
        self.early: list[str] = []
        self.late: list[str] = []  # the draws and what depends on them, so that a failed guard seldom wastes one
        self.generators: list[Outside] = []  # those that are drawn from
        self.objects: dict[int, Any] = {}  # what has been read, by the id of the real thing
        self.class_attributes: dict[tuple[int, str], Any] = {}
        self.arrays: list[LazyArray] = []
        self.numbers: dict[int, tuple[Any, Host]] = {}  # the kernels' scalar arguments, each under its own id
        self.is_wary = False  # whether to break rather than guard a changing value
        self.overwrites_a_constant = False
        self.bind_size: Callable[[Any, str, Axis], Symbol]  # the trace's, for the length of an axis that changes
        self.sizes: dict[Any, tuple[Symbol, Host]] = {}
        self._cheap: int | None = None
        self._seen: dict[str, Any] = {}  # by path, since two variables of one name would seem to change

    @property
    def cheap(self) -> list[str]:
        """The first lines, which are enough to decide that a region stays in Python."""
        return self.early[: self._cheap]

    def literal(self, value: Any) -> str:
        if value is None or value is ... or type(value) is bool or (type(value) is int and 0 <= value < 256):
            return "..." if value is ... else repr(value)
        return self.script.constant(value, value.__name__ if isinstance(value, type) else "constant")

    def let(self, expression: str, path: str = "", is_random: bool = False, is_costly: bool = False) -> str:
        if is_costly and self._cheap is None:
            self._cheap = len(self.early)
        variable = self.script.fresh(name_in(path).replace("result", "value"))
        (self.late if is_random else self.early).append(f"{variable} = {expression}")
        return variable

    def miss_if(self, condition: str, guard: Guard, seen: str = "None", is_random: bool = False) -> None:
        (self.late if is_random else self.early).append(f"if {condition}: return [{len(self.table)}, {seen}]")
        self.table.append(guard)

    def read(
        self,
        expression: str,
        example: Any,
        path: str,
        like: Variable | None = None,
        *,
        is_computed: bool = False,
        is_costly: bool = False,
    ) -> Any:
        """The evaluator's value for a real object. It is changing or random if what it came from, `like`, is."""
        is_changing, is_random = (like.is_changing, like.is_random) if like is not None else (False, False)
        variable, kind = self.let(expression, path, is_random, is_costly), type(example)
        if id(example) in self.objects and not is_random:
            known = self.objects[id(example)]
            same = known._variable if type(known) is LazyArray else known.variable
            self.miss_if(f"{variable} is not {same}", Guard(f"the identity of {path}"))
            return known
        if _counts_by_identity(example):
            self.miss_if(f"{variable} is not {self.literal(example)}", Guard(path), is_random=is_random)
            return example
        guard = Guard(f"the type of {path}", kind.__name__)
        self.miss_if(f"type({variable}) is not {self.literal(kind)}", guard, f"type({variable})", is_random)
        if is_immutable(example):
            is_changing |= not is_computed and self._has_changed(path, example)
            return Host(variable, example, path, is_changing or kind is Key, is_random)
        if kind in (MethodType, BuiltinFunctionType):
            return self._method(Variable(variable, example, path, False, is_random))
        found = Outside(variable, example, path, is_changing, is_random)
        value = self.objects[id(example)] = self._array(found) if kernels_can_take(example) else found
        return value

    def constant_object(self, example: Any, path: str) -> Outside:
        """The evaluator's value for an object that is known to stay the same one, such as the dict of a module."""
        variable = self.literal(example)
        known: Outside = self.objects.setdefault(id(example), Outside(variable, example, path))
        if known.variable != variable and not known.is_fixed:
            self.pin(known)
        return known

    def pin(self, value: Outside) -> Any:
        """The real object, which must from now on be the same one."""
        if not value.is_fixed:
            value.is_fixed = True
            condition = f"{value.variable} is not {self.literal(value.example)}"
            self.miss_if(condition, Guard(value.path), is_random=value.is_random)
        return value.example

    def fix(self, value: Host) -> Any:
        """The real value, which must from now on be equal."""
        example, variable = value.example, value.variable
        if value.is_fixed:
            return example
        is_truth = type(example) in (bool, np.bool_)
        if value.is_random:
            raise GraphBreak("Python needs the value of a random draw")
        if self.is_wary and value.is_changing and not is_truth:
            raise GraphBreak(f"it needs the value of {value.path}, which keeps changing")
        # Equality would confuse 0.0 with -0.0, and never find a NaN.
        is_inexact = isinstance(example, float | complex | np.inexact | slice | range)
        if is_inexact and not (isinstance(example, float | np.floating) and abs(float(example)) > 0):
            condition = f"repr({variable}) != {self.literal(repr(example))}"
        else:
            condition = f"{variable} != {self.literal(example)}"
        self.miss_if(condition, Guard(value.path, _shown(example), is_on_value=not is_truth), variable)
        value.is_fixed = True
        return example

    def _has_changed(self, path: str, example: Any) -> bool:
        if self.history is None:
            return False
        if self._seen.setdefault(path, example) is not example:
            path = f"{path} ({len(self.objects)})"
        return self.history.has_changed(path, example.tobytes() if isinstance(example, np.generic) else _text(example))

    def _method(self, method: Variable) -> Bound:
        variable, example, path = method.variable, method.example, method.path
        owner = self.read(f"{variable}.__self__", example.__self__, path.rpartition(".")[0] or path, method)
        if type(example) is MethodType and not _is_generators_own(example):
            return Bound(owner, self.read(f"{variable}.__func__", example.__func__, path, method), variable)
        self.miss_if(f"{variable}.__name__ != {example.__name__!r}", Guard(path), is_random=method.is_random)
        return Bound(owner, example.__name__, variable)

    def _array(self, found: Outside) -> LazyArray:
        variable, array, path = found.variable, found.example, found.path
        dtype = self.literal(array.dtype)
        conditions = {
            "shape": f"{variable}.shape != {array.shape}",
            "dtype": f"{variable}.dtype is not {dtype} and {variable}.dtype != {dtype}",
            "strides": f"{variable}.strides != {array.strides}",
        }
        layout = self._symbolic_layout(found)
        if layout is not None:
            conditions = {"dtype": conditions["dtype"], "strides": f"not {variable}.flags.c_contiguous"}
        for fact, condition in conditions.items():
            guard = Guard(f"the {fact} of {path}", _shown(getattr(array, fact)), is_on_shape=fact == "shape")
            self.miss_if(condition, guard, f"{variable}.{fact}", found.is_random)
        self.arrays.append(LazyArray._of(array, name_in(path), found))
        if layout is not None:
            self.arrays[-1]._layout = layout
        return self.arrays[-1]

    def _symbolic_layout(self, found: Outside) -> Layout | None:
        """Guard the shape, if some of its axes get symbols."""
        array, shapes = found.example, self.history and self.history.shapes
        axes = shapes.symbolic_axes(found.path, array.shape) if shapes and not found.is_random else {}
        if not (axes and array.flags.c_contiguous):
            return None
        shape, guard = (
            self.let(f"{found.variable}.shape", "shape"),
            Guard(f"the shape of {found.path}", _shown(array.shape), is_on_shape=True),
        )
        lengths, conditions = list(array.shape), [f"len({shape}) != {array.ndim}"]
        for place, n in enumerate(array.shape):
            length, axis = f"{shape}[{place}]", axes.get(place)
            if axis is None or axis.history in self.sizes:
                conditions.append(f"{length} != {self.sizes[axis.history][1].variable if axis else n}")
            else:
                conditions.append(f"not {axis.low} <= {length} <= {axis.high}")
                host, scalar = (
                    Host(length, n, f"{found.path}.shape[{place}]", is_changing=True),
                    np.array(n, np.int64)[()],
                )
                self.numbers[id(scalar)] = scalar, host
                self.sizes[axis.history] = self.bind_size(scalar, "nmkl"[len(self.sizes) % 4], axis), host
            lengths[place] = self.sizes[axis.history][0] if axis else n
        self.miss_if(" or ".join(conditions), guard, shape)
        return Layout.dense(array.dtype, tuple(lengths))


def _text(example: Any) -> str:
    return hex(example) if type(example) is int else repr(example)  # Python refuses to print a very long integer


def _is_generators_own(method: MethodType) -> bool:
    kind = type(method.__self__)
    return kind in GENERATORS and getattr(kind, method.__name__, ABSENT) is method.__func__


def _counts_by_identity(example: Any) -> bool:
    """Whether it is None, a class, a module, or a function that is not written in Python."""
    kind = type(example)
    if kind is BuiltinFunctionType:
        return example.__self__ is None or type(example.__self__) is ModuleType or example.__name__ == "__new__"
    if kind in (FunctionType, MethodType, functools.partial, staticmethod):
        return False
    is_built_in = callable(example) and not kind.__flags__ & _HEAP_TYPE and not hasattr(kind, "__self__")
    return example is None or kind is ModuleType or issubclass(kind, type) or is_built_in


def name_in(path: str) -> str:
    """What an input is called: `w` for `model.w` and `params['w']`, and `layers_0` for `layers[0]`."""
    found = re.search(r"([^\W\d]\w*)(?:'\]|\(\))?((?:\[-?\d+\])*)$", path)
    return "_".join([found[1], *re.findall(r"\d+", found[2])]) if found else "value"
