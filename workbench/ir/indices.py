"""Index expressions: integer sums of variables, quotients and remainders, with known ranges.

Sums have one canonical form, so two indices are the same element if they are the same object, and
a stride or an alignment can be read off the coefficients. Division floors, as in Python.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from workbench.ir.basics import BOOL, INT64
from workbench.ir.context import ContextCall
from workbench.ir.expr import Call, Expr, Var, call, walk


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Expr):
    """`constant + sum(atom * coefficient)`. Build it with `linear`. With no terms, it is a number."""

    terms: tuple[tuple[Expr, int], ...]
    constant: int
    dtype = INT64

    @cached_property
    def children(self) -> tuple[Expr, ...]:
        return tuple(atom for atom, _ in self.terms)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return linear(zip(children, (factor for _, factor in self.terms), strict=True), self.constant)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        ends = [sorted(end * factor for end in bounds(atom)) for atom, factor in self.terms]
        return self.constant + sum(low for low, _ in ends), self.constant + sum(high for _, high in ends)


@dataclass(frozen=True, eq=False, repr=False)
class WithNumber(Expr):
    """An operation on an expression and a number that is known at compile time."""

    operand: Expr
    n: int
    dtype = INT64

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.operand,)

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return type(self)(children[0], self.n)


class Quotient(WithNumber):
    """`operand // n`."""


class Remainder(WithNumber):
    """`operand % n`."""


class Wrapped(WithNumber):
    """An index that comes from data, wrapped into range(n) so that it is never a stray access."""


class Below(WithNumber):
    """The condition `operand < n`."""

    dtype = BOOL


@dataclass(frozen=True, eq=False, repr=False)
class Permuted(Expr):
    """`column`, in range(n), moved within its row: by "xor" with the row, or by "zigzag", which mirrors odd rows."""

    kind: str
    row: Expr
    column: Expr
    n: int
    dtype = INT64

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.row, self.column

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return children[1] if children[0] is ZERO else Permuted(self.kind, children[0], children[1], self.n)


def linear(terms: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    """The index that is the sum of each `index * factor` and the constant, in canonical form."""
    factors: dict[Expr, int] = {}
    for index, factor in terms:
        inner, offset = parts(index)
        constant += offset * factor
        for atom, coefficient in inner:
            factors[atom] = factors.get(atom, 0) + coefficient * factor
    kept = sorted((term for term in factors.items() if term[1]), key=_rank)
    if len(kept) == 1 and kept[0][1] == 1 and constant == 0:
        return kept[0][0]
    return Sum(tuple(kept), constant)


def _rank(term: tuple[Expr, int]) -> tuple[int, int, int]:
    """Large steps and long ranges come first, as people write them."""
    atom, factor = term
    return -abs(factor), -bounds(atom)[1], atom.serial


def parts(index: Expr) -> tuple[tuple[tuple[Expr, int], ...], int]:
    """The terms and the constant of any index, seen as a sum."""
    return (index.terms, index.constant) if isinstance(index, Sum) else (((index, 1),), 0)


def number(n: int) -> Expr:
    """The index that is always `n`."""
    return Sum((), n)


ZERO = number(0)


def shifted(index: Expr, offset: int) -> Expr:
    return linear([(index, 1)], offset)


def at_least(index: Expr, n: int) -> Expr:
    return call("logical_not", Below(index, n))


def flatten(index: Sequence[Expr], shape: Sequence[int]) -> Expr:
    """The position of `index` in C order."""
    return linear((i, math.prod(shape[axis + 1 :])) for axis, i in enumerate(index))


def unflatten(position: Expr, shape: Sequence[int]) -> tuple[Expr, ...]:
    quotients = [Quotient(position, math.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    return tuple(Remainder(q, n) if axis else q for axis, (q, n) in enumerate(zip(quotients, shape, strict=True)))


def fresh_index(shape: Sequence[int]) -> tuple[tuple[Expr, ...], tuple[Var, ...]]:
    """An index over a whole array, and its variables. An axis of one element has none."""
    names = "ijklmn" if len(shape) <= 6 else [f"i{axis}" for axis in range(len(shape))]
    index = tuple(Var(name, n) if n > 1 else ZERO for name, n in zip(names, shape, strict=False))
    return index, tuple(i for i in index if isinstance(i, Var))


def is_index(node: Expr) -> bool:
    if isinstance(node, Var):
        return node.extent > 0
    if isinstance(node, ContextCall):
        return node.definition.extent > 0
    return isinstance(node, Sum | Quotient | Remainder | Wrapped | Permuted)


def bounds(index: Expr) -> tuple[int, int]:
    """The least and the greatest value that an index can take."""
    match index:
        case Var():
            return 0, index.extent - 1
        case Sum():
            return index.bounds
        case Quotient():
            low, high = bounds(index.operand)
            return low // index.n, high // index.n
        case Remainder() | Wrapped() | Permuted():
            return 0, index.n - 1
        case ContextCall():
            return 0, index.definition.extent - 1
    raise TypeError(f"{type(index).__name__} is not an index")


def stride(index: Expr, var: Var) -> int | None:
    """How far `index` moves when `var` grows by one; None if that varies."""
    terms, _ = parts(index)
    if any(var in walk(atom) for atom, _ in terms if not isinstance(atom, Var)):
        return None
    return dict(terms).get(var, 0)


def is_aligned_run(index: Expr, lane: Var) -> bool:
    """Whether the lanes address neighbouring elements, from a multiple of their number on."""
    # Modulo the number of lanes, a remainder by a multiple of that number is as good as its operand.
    terms, constant = parts(index)
    whole = ((a.operand if isinstance(a, Remainder) and a.n % lane.extent == 0 else a, f) for a, f in terms)
    terms, constant = parts(linear(whole, constant))
    others = [constant, *(factor for atom, factor in terms if atom is not lane)]
    return stride(index, lane) == 1 and all(n % lane.extent == 0 for n in others)


def complexity(index: Expr) -> int:
    """How many divisions an index has when it is written out."""
    if isinstance(index, Quotient | Remainder):
        return 1 + complexity(index.operand)
    return sum(map(complexity, index.children)) if isinstance(index, Sum) else 0


MAX_COMPLEXITY = 48  # past it, a chain of reshapes and transposes is stored rather than composed further


def as_value(index: Expr) -> Expr:
    """An index as data. Indices may be narrowed to 32 bits, and data may not."""
    return Call("cast", (index,), INT64)
