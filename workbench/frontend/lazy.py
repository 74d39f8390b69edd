"""The lazy array: the evaluator's value for a NumPy or CuPy array, which records what is done to it.

A *spelling* is the function in numpy_ops/ that records one of NumPy's. Spellings are written in NumPy, on lazy arrays,
so it has an array's operators and methods. Its own attributes all start with an underscore.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from workbench.frontend.recording import Unsupported, current_recording
from workbench.frontend.values import GraphBreak, Variable
from workbench.ir.basics import Array, DType, Shape
from workbench.ir.layout import Layout
from workbench.ir.node import Node
from workbench.runtime.arrays import layout_of, module_of

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Spelling:
    function: Callable[..., Any]
    makes_arrays: bool  # it is recorded even with no lazy argument, and is first given NumPy or CuPy


SPELLINGS: dict[str, Spelling] = {}


def spelling(*names: str, makes_arrays: bool = False) -> Callable[[Function], Function]:
    """Names look like "sum", "linalg.norm" and "add.at" for functions, and ".sum" for methods and properties."""

    def register(function: Function) -> Function:
        SPELLINGS.update(dict.fromkeys(names, Spelling(function, makes_arrays)))
        return function

    return register


class LazyArray:
    """Either a node of the graph, or a real array that becomes an input once it is used."""

    def __init__(self, node: Node | None, layout: Layout, xp: Any) -> None:
        self._node, self._layout, self._xp = node, layout, xp
        self._value: Array = None
        self._name: str | None = None
        self._source: Variable | None = None  # where the generated Python has the array, or the number
        self._is_scalar = False  # a NumPy scalar, such as a full reduction gives, cannot be written to
        self._is_python_complex = False  # a scalar that would not be NumPy's, and so would not widen an array
        self._is_number = False  # a scalar that stands for a Python number, such as a loop's index
        self._bounds: tuple[int, int] | None = None  # the least and the most that such an integer can be
        self._writeable = True
        self._kinds: tuple[type, ...] = ()  # for a scalar whose type depends on a loop or a branch: those it may have
        self._tag: Node | None = None  # which of them it has
        self._identity: LazyArray | None = None  # for an array that a loop or a branch chose: which input it is, or 0

    @staticmethod
    def _of(array: Array, name: str | None, source: Variable | None = None) -> "LazyArray":
        lazy = LazyArray(None, layout_of(array), module_of(array))
        lazy._value, lazy._name, lazy._source = array, name, source
        lazy._writeable = lazy._xp is not np or bool(array.flags.writeable)
        return lazy

    def _as_node(self) -> Node:
        return self._node or current_recording().input(self._value, self._name, self.shape)

    @property
    def _variable(self) -> str | None:
        """Where the generated Python has this very array, if it comes from outside."""
        return self._source.variable if self._source is not None and self._node is None else None

    @property
    def _can_be_written(self) -> bool:
        return self._writeable and not self._is_scalar

    @property
    def _type(self) -> Any:
        """The type of what it stands for."""
        if self._kinds:
            raise GraphBreak("the type of a number depends on a loop or a branch", needs_values=True)
        if self._is_number or self._is_python_complex:
            return type(self.dtype.type().item())
        return self.dtype.type if self._is_scalar else self._xp.ndarray

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return spell("getitem", (self, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        spell("setitem", (self, key, value))

    def __getattr__(self, name: str) -> Any:
        """A method has the spelling ".name", and so has a property, which is called with the array alone."""
        if name.startswith("_") or not hasattr(kind := self.dtype.type if self._is_scalar else self._xp.ndarray, name):
            raise AttributeError(name)
        if not callable(getattr(kind, name)):
            return spell("." + name, (self,))
        return lambda *args, **kwargs: spell("." + name, (self, *args), kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        args = tuple(x[()] if type(x) is np.ndarray and not x.shape else x for x in args)  # as a scalar's `<` makes
        return spell(ufunc_name(ufunc) + ("" if method == "__call__" else f".{method}"), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return spell(f"{function.__module__}.{function.__name__}".removeprefix("numpy."), args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        raise Unsupported("it needs the value of an array")


def ufunc_name(ufunc: np.ufunc) -> str:
    """Other packages' ufuncs may have the names of NumPy's."""
    name = ufunc.__name__
    if _numpy_ufuncs().get(name) is ufunc:
        return name
    return ("special." if getattr(sys.modules.get("scipy.special"), name, None) is ufunc else "ufunc ") + name


@functools.cache
def _numpy_ufuncs() -> dict[str, np.ufunc]:
    return {each.__name__: each for each in vars(np).values() if isinstance(each, np.ufunc)}


def spell(name: str, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None, xp: Any = None) -> Any:
    """Record one of NumPy's operations. `xp` is the module that was called, for functions that make arrays."""
    recording, kwargs = current_recording(), kwargs or {}
    if name not in SPELLINGS:
        raise Unsupported
    spelling, is_outermost, first = SPELLINGS[name], not recording.is_spelling, len(recording.build.nodes)
    recording.is_spelling = True
    try:
        if is_outermost and (recording.symbols or recording.ahead):
            SPELLINGS["symbolic sizes"].function(name, args, kwargs)
        if is_outermost and recording.has_numbers:
            args = SPELLINGS["Python's numbers"].function(name, args, kwargs, xp)
        result = spelling.function(*([xp or np] if spelling.makes_arrays else []), *args, **kwargs)
        if is_outermost:
            recording.note_operation(name, first)
        return result
    finally:
        recording.is_spelling = not is_outermost
