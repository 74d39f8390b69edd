"""Scalar expressions, shared by Stages and Loops.

Expressions are interned: building the same one twice gives the same object. So `is` is structural
equality, and a value that is used twice is one node of a DAG. Variables are told apart by identity,
never by name. Every walk is iterative, since a formula can be thousands of ops deep.
"""

import inspect
import itertools
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from workbench.ir.basics import BOOL, FLOAT16, FLOAT32, INT64, DType, Origin
from workbench.ir.lines import lines_of

_interned: "WeakValueDictionary[tuple[Any, ...], Expr]" = WeakValueDictionary()
_interning = threading.RLock()
_serials = itertools.count()


class _Interned(type):
    def __call__(cls, *fields: Any, **named: Any) -> Any:
        if named:  # as `dataclasses.replace` passes them
            given = inspect.signature(cls.__init__).bind(None, *fields, **named)  # type: ignore[misc]
            given.apply_defaults()
            fields = given.args[1:]
        key = (cls, *fields)
        with _interning:
            node = _interned.get(key) if cls is not Var else None
            if node is None:
                node = super().__call__(*fields)
                object.__setattr__(node, "serial", next(_serials))
                if cls is not Var:
                    _interned[key] = node
        return node


class Expr(metaclass=_Interned):
    dtype: DType
    serial: int  # orders the terms of a sum

    @property
    def children(self) -> tuple["Expr", ...]:
        """The expressions directly inside it."""
        return ()

    def with_children(self, children: Sequence["Expr"]) -> "Expr":
        """The same kind of node, around other children."""
        return self

    def __repr__(self) -> str:
        return lines_of(self)[0]


@dataclass(frozen=True, eq=False, repr=False)
class Var(Expr):
    """A value bound by a `let` or, with an extent, an index that runs over range(extent).

    The axis of a symbolic size ends earlier, at `stop`.
    """

    name: str
    extent: int = 0
    dtype: DType = INT64
    stop: Expr | None = None

    @property
    def length(self) -> Any:
        """How many values it takes: a number, or a symbolic size."""
        return self.stop or self.extent


@dataclass(frozen=True, eq=False, repr=False)
class Const(Expr):
    """Held as bits, since Python equates 0.0 with -0.0 and no NaN with itself."""

    bits: bytes
    dtype: DType

    @property
    def value(self) -> Any:
        """The constant as a NumPy scalar."""
        return np.frombuffer(self.bits, self.dtype)[0]


@dataclass(frozen=True, eq=False, repr=False)
class Call(Expr):
    """An op of the pointwise table or, in Loops, a device function such as `shuffle_xor`. No op can trap."""

    op: str
    args: tuple[Expr, ...]
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return call(self.op, *children, dtype=self.dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Named(Expr):
    """Remembers what the user called a value that has been inlined, and on which line."""

    name: str
    origin: Origin
    value: Expr
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.value,)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Named(self.name, self.origin, children[0], self.dtype)


def const(value: Any, dtype: DType) -> Const:
    """The constant of this dtype."""
    return Const(np.array(value, dtype).tobytes(), dtype)


TRUE, FALSE = const(True, BOOL), const(False, BOOL)


def call(op: str, *args: Expr, dtype: DType | None = None) -> Expr:
    """Apply an op, whose result has the last operand's dtype by default. Known conditions fold away."""
    if op == "where" and args[0] in (TRUE, FALSE):
        return args[1] if args[0] is TRUE else args[2]
    if op == "logical_not" and args[0] in (TRUE, FALSE):
        return FALSE if args[0] is TRUE else TRUE
    if op == "logical_and" and (TRUE in args or FALSE in args):
        return FALSE if FALSE in args else args[1] if args[0] is TRUE else args[0]
    if op in ("real", "imag") and isinstance(args[0], Call) and args[0].op == "complex":
        return args[0].args[op == "imag"]
    return Call(op, args, args[-1].dtype if dtype is None else dtype)


def cast(value: Expr, dtype: DType) -> Expr:
    if isinstance(value, Const) and (value.dtype, dtype) == (FLOAT16, FLOAT32):
        return const(value.value, dtype)
    return value if value.dtype == dtype else Call("cast", (value,), dtype)


def all_of(conditions: Iterable[Expr]) -> Expr:
    result: Expr = TRUE
    for condition in dict.fromkeys(conditions):
        result = call("logical_and", result, condition)
    return result


def conjuncts(condition: Expr) -> list[Expr]:
    """The inverse of `all_of`."""
    if isinstance(condition, Call) and condition.op == "logical_and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition is TRUE else [condition]


def walk(*roots: Expr, skip: Mapping[Expr, Any] | None = None) -> Iterator[Expr]:
    """Each node once, operands first. Nodes in `skip` are not entered."""
    seen: set[Expr] = set()
    stack: list[tuple[Expr | None, Iterator[Expr]]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen and not (skip and node in skip):
                seen.add(node)
                if children := node.children:
                    stack.append((node, iter(children)))
                    break
                yield node
        else:
            if parent := stack.pop()[0]:
                yield parent


def with_origins(roots: Iterable[Expr], origin: Origin, skip: Container[Expr] = ()) -> dict[Expr, Origin]:
    """Each node, with the line of the innermost name around it, or else with `origin`."""
    found: dict[Expr, Origin] = {}
    waiting = [(root, origin) for root in roots]
    while waiting:
        node, origin = waiting.pop()
        if node not in found and node not in skip:
            found[node] = origin = node.origin if isinstance(node, Named) and node.origin.line else origin
            waiting += [(child, origin) for child in node.children]
    return found


def transform(root: Expr, rule: Callable[[Expr], Expr] | None, done: dict[Expr, Expr] | None = None) -> Expr:
    """Rebuild bottom-up, passing each node through `rule`. `done` maps old nodes to new ones, and grows."""
    done = {} if done is None else done
    for node in walk(root, skip=done):
        children = tuple(done[child] for child in node.children)
        rebuilt = node if children == node.children else node.with_children(children)
        done[node] = rule(rebuilt) if rule else rebuilt
    return done[root]


def substitute(root: Expr, replacements: Mapping[Any, Expr]) -> Expr:
    """Replace variables, or any other subexpressions, all at once."""
    return transform(root, None, dict(replacements))


def variables(*roots: Expr) -> set[Var]:
    return {node for node in walk(*roots) if isinstance(node, Var)}
