"""What the evaluator computes with. No other code ever sees these.

| In the user's program | In the evaluator |
|---|---|
| an array, or a scalar that a kernel computes | a `LazyArray` (lazy.py) |
| a literal, a class, a module or a built-in function | itself |
| a number or string from outside, or one computed from those | a `Host` |
| any other object from outside | an `Outside` |
| a tuple, list or dict that the region makes | a real one, which holds the evaluator's values |
| another object that the region makes | an `Instance`, `Closure`, `Bound`, `Partial` or `Iterable` |
"""

import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from workbench.frontend.key import Key
from workbench.ir.basics import NOWHERE, Origin

ABSENT: Any = object()  # in place of a name, key or attribute that does not exist

UNREAD: Any = object()  # in place of an outside variable that the region has neither read nor set

_IMMUTABLE = frozenset(
    [type(None), bool, int, float, complex, str, bytes, range, types.EllipsisType, types.NotImplementedType]
    + [types.UnionType, np.finfo, np.iinfo]
    + [kind for kind in np.sctypeDict.values() if issubclass(kind, np.number | np.bool_)]
)


class GraphBreak(Exception):
    """The evaluator cannot follow a statement, so Python will run it."""

    def __init__(self, reason: str, *, needs_values: bool = False, may_be_error: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.needs_values = needs_values  # of an array, which is all that `strict` refuses
        self.may_be_error = may_be_error  # NumPy may refuse the statement too, and its error comes first
        self.error: Exception | None = None  # that following it raised
        self.is_about_effects = False  # in a loop or a branch, which cannot repeat them
        self.is_long_loop = False  # of array work, whose trips then cannot fuse with each other
        self.origin: Origin = NOWHERE


class IdentityShows(GraphBreak):
    """A result may be one of the inputs itself, and is a copy."""


class TypeChanges(GraphBreak):
    """A variable has no one type where two ways meet. In a loop, that may be true only of the first trips."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, needs_values=True)


class Raises(GraphBreak):
    """A `raise` statement. On one way of a branch, it becomes a check that the run does not take that way."""


def is_immutable(value: Any) -> bool:
    """Whether it is a real object that never changes, and whose operations run none of the user's code."""
    kind = type(value)
    if kind is slice:
        return all(map(is_immutable, (value.start, value.stop, value.step)))
    if kind is frozenset:
        return all(map(is_immutable, value))
    return kind in _IMMUTABLE or issubclass(kind, np.dtype) or (kind is Key and type(value._bits) is np.uint64)


class Symbolic:
    """Stands for something else. So Python's own code must not compare it, hash it or branch on it."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise GraphBreak("Python needs the object itself")

    __eq__ = __bool__ = __hash__ = _refuse


@dataclass(eq=False, repr=False)
class Variable(Symbolic):
    """A real object, which the region's generated Python finds again on each run, and holds in `variable`."""

    variable: str
    example: Any  # what it is in the run that is being traced
    path: str  # how the user would write it
    is_changing: bool = False  # it differs from run to run, so no kernel should have it as a constant
    is_random: bool = False  # it comes from a draw, so no guard may depend on it
    is_fixed: bool = False  # a guard holds it to `example`


@dataclass(eq=False, repr=False)
class Host(Variable):
    """An immutable value. Only its type is guarded, unless the evaluator comes to need the value."""

    parent: "tuple[Host, int | None] | None" = None  # the random key that it comes from, and what was folded in


@dataclass(eq=False, repr=False)
class Store:
    """An effect: what an item or a slot is set to, or ABSENT if it is deleted."""

    key: Any
    value: Any
    updates: tuple[tuple[str, Any], ...] = ()  # the same as `+=` and `-=` steps, if it was made so
    prints_before: int = 0  # what it replaces may have a `__del__`, which may print too


@dataclass(eq=False, repr=False)
class Outside(Variable):
    """A mutable object. The evaluator never changes it: what the region does to it waits here."""

    is_private: bool = False  # no other path can lead to it
    reads: dict[Any, Any] = field(default_factory=dict)
    stores: list[Store] = field(default_factory=list)
    appended: list[Any] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Instance(Symbolic):
    """An object of a plain class, or the cell of a variable."""

    kind: type
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Closure(Symbolic):
    """A function that the region defines."""

    code: types.CodeType
    node: Any  # its syntax tree, if it has one
    namespace: Outside
    cells: tuple[Any, ...]
    defaults: tuple[Any, ...] = ()
    keyword_defaults: dict[str, Any] = field(default_factory=dict)
    is_annotated: bool = False


@dataclass(eq=False, repr=False)
class Bound(Symbolic):
    """A method of `owner`: a function, or the name of a built-in one."""

    owner: Any
    method: Any
    variable: str | None = None  # if it came from outside


@dataclass(eq=False, repr=False)
class Partial(Symbolic):
    function: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]


@dataclass(eq=False, repr=False)
class Iterable(Symbolic):
    """An iterator, or a view of a dict. It cannot outlive its region."""

    items: Callable[[], Iterator[Any]]
    is_iterator: bool = True


@dataclass(eq=False, repr=False)
class Maybe(Symbolic):
    """A variable that a loop or a branch has set to `value` only if `flag` holds. Only variables ever hold one."""

    flag: Any
    value: Any
    otherwise: Any
    kinds: str = "one of two values"  # for messages


@dataclass(eq=False, repr=False)
class Unusable(Symbolic):
    """A variable whose value could not be passed out of a loop or a branch."""

    kind: str  # what it would be
