"""Index expressions: integer sums of variables, quotients and remainders, with known ranges.

Sums have one canonical form, so two indices are the same element if they are the same object, and
a stride or an alignment can be read off the coefficients. Division floors, as in Python.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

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


@dataclass(frozen=True, eq=False, repr=False)
class Symbol(Expr):
    """An integer that a whole kernel shares, but that is known only as the program runs; see sizes.py."""

    name: str
    number: int  # its place among the program's symbols. Its bounds use only earlier ones
    low: int
    high: int
    typical: int
    lower: tuple[Expr, ...]  # it is at least each of these too
    upper: tuple[Expr, ...]
    dtype = INT64


@dataclass(frozen=True, eq=False, repr=False)
class Product(Expr):
    """Two atoms multiplied, as an index and a symbolic stride are. Build it with `times`."""

    left: Expr
    right: Expr
    dtype = INT64

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.left, self.right

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return times(*children)


@dataclass(frozen=True, eq=False, repr=False)
class Divided(Expr):
    """`Quotient`, `Remainder` and `Wrapped` for a symbolic divisor. The kinds are "//", "%" and "wrap"."""

    kind: str
    operand: Expr
    divisor: Expr
    dtype = INT64

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.operand, self.divisor

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Divided(self.kind, *children)


def as_index(size: Any) -> Expr:
    """A number or a symbolic size, as an expression."""
    return size if isinstance(size, Expr) else number(size)


def times(a: Expr, b: Expr) -> Expr:
    """The product of two indices, multiplied out."""
    (a_terms, a_constant), (b_terms, b_constant) = parts(a), parts(b)
    pairs = [(_product(x, y), f * g) for x, f in a_terms for y, g in b_terms]
    return linear([*pairs, (a, b_constant), (b, a_constant)], -a_constant * b_constant)


def _product(*atoms: Expr) -> Expr:
    def factors(atom: Expr) -> list[Expr]:
        return [*factors(atom.left), atom.right] if isinstance(atom, Product) else [atom]

    every = (each for atom in atoms for each in factors(atom))
    return reduce(Product, sorted(every, key=lambda each: (getattr(each, "number", -1), each.serial)))


def linear(terms: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    """The index that is the sum of each `index * factor` and the constant, in canonical form. Those may be sizes."""
    factors: dict[Expr, int] = {}
    if isinstance(constant, Expr):
        terms, constant = [*terms, (constant, 1)], 0
    for index, factor in terms:
        if isinstance(factor, Expr):
            index, factor = times(index, factor), 1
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


def below(index: Expr, n: int) -> Expr:
    """The condition `index < n`, for any size."""
    return Below(shifted(index, -n), 0) if isinstance(n, Expr) else Below(index, n)


def at_least(index: Expr, n: int) -> Expr:
    return call("logical_not", below(index, n))


def divided(kind: str, index: Expr, n: int) -> Expr:
    """`index // n`, `index % n` or the "wrap" of it, for any size."""
    if isinstance(n, Expr):
        return Divided(kind, index, n)
    return {"//": Quotient, "%": Remainder, "wrap": Wrapped}[kind](index, n)


def flatten(index: Sequence[Expr], shape: Sequence[int]) -> Expr:
    """The position of `index` in C order."""
    return linear((i, math.prod(shape[axis + 1 :])) for axis, i in enumerate(index))


def unflatten(position: Expr, shape: Sequence[int]) -> tuple[Expr, ...]:
    quotients = [divided("//", position, math.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    return tuple(divided("%", q, n) if axis else q for axis, (q, n) in enumerate(zip(quotients, shape, strict=True)))


def is_index(node: Expr) -> bool:
    if isinstance(node, Var):
        return node.extent > 0
    if isinstance(node, ContextCall):
        return node.definition.extent > 0
    return isinstance(node, Sum | Quotient | Remainder | Wrapped | Permuted | Symbol | Product | Divided)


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
        case Symbol():
            return index.low, index.high
        case Product():
            corners = [a * b for a in bounds(index.left) for b in bounds(index.right)]
            return min(corners), max(corners)
        case Divided(kind="//"):
            (low, high), divisor = bounds(index.operand), max(bounds(index.divisor)[0], 1)
            return min(low // divisor, 0), max(high // divisor, 0)
        case Divided():
            return 0, max(bounds(index.divisor)[1] - 1, 0)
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
    if isinstance(index, Quotient | Remainder) or (isinstance(index, Divided) and index.kind != "wrap"):
        return 1 + complexity(index.operand)
    return sum(map(complexity, index.children)) if isinstance(index, Sum | Product) else 0


MAX_COMPLEXITY = 48  # past it, a chain of reshapes and transposes is stored rather than composed further


def as_value(index: Expr) -> Expr:
    """An index as data. Indices may be narrowed to 32 bits, and data may not."""
    return Call("cast", (index,), INT64)
