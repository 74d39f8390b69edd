"""Sizes: lengths, offsets and strides that are known only when the program runs.

A size is an index expression over *symbols*, such as `n - k - 1`. It stands wherever an integer may in a shape, and
has an integer's arithmetic. Two sizes are equal if they are the same expression. An ordering is answered if the
symbols' ranges prove it, and whatever else needs the number itself raises `Undecided`.

A kernel is scheduled for the largest size that the ranges allow, its *capacity*, and guarded by the real one.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias

import numpy as np

from workbench.errors import FuseError
from workbench.ir.expr import Expr, substitute, variables, walk
from workbench.ir.indices import (
    Below,
    Divided,
    Product,
    Quotient,
    Remainder,
    Sum,
    Symbol,
    as_index,
    bounds,
    is_index,
    linear,
    number,
    parts,
    times,
)
from workbench.ir.simplify import simplify

Size: TypeAlias = Any  # an int, or an index expression with no variables
Values: TypeAlias = Mapping[Symbol, int]


class Undecided(FuseError):
    """Something needs the value of a size, which is not known until the program runs."""


class Mismatch(Undecided):
    """Two sizes have to be equal, and are not known to be."""

    def __init__(self, *sizes: Size) -> None:
        super().__init__(f"the sizes {sizes[0]} and {sizes[1]} may differ")
        self.sizes = sizes


def require_same(a: Size, b: Size) -> None:
    if a != b:
        raise Mismatch(a, b) if is_symbolic(a - b) else ValueError(f"the sizes {a} and {b} differ")


def is_symbolic(value: Any) -> bool:
    """Whether it is a size that is no plain number, or a tuple that holds one."""
    return isinstance(value, Expr) or (type(value) is tuple and any(map(is_symbolic, value)))


def as_size(index: Expr) -> Size:
    """An index with no terms is a plain integer."""
    return index.constant if isinstance(index, Sum) and not index.terms else index


def symbols_in(*values: Any) -> list[Symbol]:
    """Those of some sizes, indices or formulas, or of tuples of them, in the order of their definitions."""

    def expressions(value: Any) -> Iterator[Expr]:
        if isinstance(value, Expr):
            yield value
        elif type(value) is tuple:
            for each in value:
                yield from expressions(each)

    found = (node for node in walk(*expressions(values)) if isinstance(node, Symbol))
    return sorted(found, key=lambda symbol: symbol.number)


def with_symbols(value: Any, values: Mapping[Symbol, Size]) -> Any:
    """A size, or a tuple of any depth, with these values in place of its symbols."""
    if type(value) is tuple:
        return tuple(with_symbols(each, values) for each in value)
    if not isinstance(value, Expr):
        return value
    if all(type(each) is int for each in values.values()):
        try:
            return _number(value, values)
        except KeyError:  # it has other symbols or variables too
            pass
    return as_size(simplify(substitute(value, {symbol: as_index(each) for symbol, each in values.items()})))


def _number(size: Expr, values: Mapping[Any, int]) -> int:
    match size:
        case Sum():
            return size.constant + sum(factor * _number(atom, values) for atom, factor in size.terms)
        case Product():
            return _number(size.left, values) * _number(size.right, values)
        case Quotient():
            return _number(size.operand, values) // size.n
        case Remainder():
            return _number(size.operand, values) % size.n
        case Divided():
            quotient, remainder = divmod(_number(size.operand, values), max(_number(size.divisor, values), 1))
            return quotient if size.kind == "//" else remainder
    return values[size]


def least(size: Size) -> int:
    """A lower bound. For `i` in `range(k, n)`, it knows that `i - k` is never negative."""
    return _least(size) if isinstance(size, Expr) else size


def most(size: Size) -> int:
    return -least(-size)


@lru_cache(maxsize=4096)
def _least(size: Expr) -> int:
    """The symbol that was defined last gives way to each of its bounds in turn, as in Fourier-Motzkin elimination."""
    terms = [(atom, factor) for atom, factor in parts(size)[0] if isinstance(atom, Symbol)]
    if not any(symbol.lower or symbol.upper for symbol, _ in terms):
        return bounds(size)[0]
    symbol, factor = max(terms, key=lambda term: term[0].number)
    ends = (number(symbol.low), *symbol.lower) if factor > 0 else (number(symbol.high), *symbol.upper)
    return max(_least(linear([(size, 1), (symbol, -factor), (end, factor)])) for end in ends)


def proves(smaller: Size, larger: Size) -> bool:
    """Whether `smaller <= larger` always holds."""
    return least(larger - smaller) >= 0


def capacity(length: Size) -> int:
    """The most that a length can be. One that is symbolic counts as several, so that its axis keeps a variable."""
    return max(most(length), 2) if isinstance(length, Expr) else length


def stop_at(length: Size) -> Expr | None:
    """The `stop` of an axis or a loop of this length. One of a constant length ends at its capacity, and has none."""
    return length if isinstance(length, Expr) else None


def typical(length: Size) -> int:
    """What a cost model takes a length to be."""
    if not isinstance(length, Expr):
        return length
    return min(max(_number(length, {symbol: symbol.typical for symbol in symbols_in(length)}), 2), capacity(length))


def magnitude(stride: Size) -> int:
    """Orders strides, whichever way they point."""
    return max(most(stride), -least(stride))


def sides_of(condition: Below) -> tuple[Expr, Expr]:
    """`i - n < 0` as people write it: (i, n)."""
    terms, constant = parts(condition.operand)
    moved = [(atom, -factor) for atom, factor in terms if not variables(atom) and symbols_in(atom)]
    if len(moved) == len(terms):
        moved = [(atom, factor) for atom, factor in moved if factor > 0]
    if not moved:
        return condition.operand, number(condition.n)
    return linear([(condition.operand, 1), *moved], -constant), linear(moved, condition.n - constant)


def _arithmetic(name: str, rule: Any) -> None:
    def method(index: Expr, other: Any) -> Any:
        if not (is_index(index) and (is_index(other) if isinstance(other, Expr) else _is_integer(other))):
            return NotImplemented
        return rule(index, other if isinstance(other, Expr) else int(other))

    setattr(Expr, f"__{name}__", method)


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer)


def _divided(kind: str, index: Size, divisor: Size) -> Size:
    if least(divisor) < 1 and not isinstance(divisor, Expr):
        _needs_the_number(index)
    return as_size(simplify(Divided(kind, as_index(index), as_index(divisor))))


def _ordered(smaller: Size, larger: Size) -> bool:
    if proves(smaller, larger):
        return True
    return False if proves(larger + 1, smaller) else _needs_the_number(larger - smaller)


def _needs_the_number(size: Expr) -> NoReturn:
    names = " and ".join(symbol.name for symbol in symbols_in(size)) or "an index"
    raise Undecided(f"it needs the value of {names}, which is not known until the program runs")


for _name in ("add", "radd"):
    _arithmetic(_name, lambda a, b: as_size(linear([(a, 1), (as_index(b), 1)])))
for _name in ("mul", "rmul"):
    _arithmetic(_name, lambda a, b: as_size(times(a, as_index(b))))
_arithmetic("sub", lambda a, b: as_size(linear([(a, 1), (as_index(b), -1)])))
_arithmetic("rsub", lambda a, b: as_size(linear([(a, -1), (as_index(b), 1)])))
_arithmetic("floordiv", lambda a, b: _divided("//", a, b))
_arithmetic("mod", lambda a, b: _divided("%", a, b))
_arithmetic("le", _ordered)
_arithmetic("lt", lambda a, b: _ordered(a + 1, b))
_arithmetic("ge", lambda a, b: _ordered(b, a))
_arithmetic("gt", lambda a, b: _ordered(b + 1, a))
Expr.__neg__ = lambda index: index * -1  # type: ignore[operator]
for _name in ("index", "int", "float", "complex"):
    setattr(Expr, f"__{_name}__", _needs_the_number)
