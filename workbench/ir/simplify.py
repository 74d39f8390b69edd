"""Simplify index arithmetic, using the range of each variable.

With j in range(8):  (i * 8 + j) // 8  is  i,   (i * 8 + j) % 8  is  j,   j < 8  is true,
and  k // 8 * 8 + k % 8  is  k.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from workbench.ir.expr import FALSE, TRUE, Call, Expr, Var, substitute, transform
from workbench.ir.indices import (
    ZERO,
    Below,
    Divided,
    Quotient,
    Remainder,
    Sum,
    Symbol,
    bounds,
    complexity,
    divided,
    linear,
    parts,
    shifted,
    stride,
)


def simplify(root: Expr, done: dict[Expr, Expr] | None = None) -> Expr:
    return transform(root, _simplify_node, done)


def instantiate(root: Expr, values: Mapping[Any, Expr]) -> Expr:
    """A formula at other indices."""
    return simplify(substitute(root, values))


def for_every_trip(condition: Expr, var: Var) -> Expr | None:
    """An upper bound that a loop's last trip meets is met by all, and so is a lower one that the first meets."""
    is_lower = isinstance(condition, Call) and condition.op == "logical_not"
    bound = condition.children[0] if is_lower else condition
    if not isinstance(bound, Below) or (stride(bound.operand, var) or 0) <= 0:
        return None
    return instantiate(condition, {var: ZERO if is_lower else shifted(ZERO, var.extent - 1)})


def _simplify_node(node: Expr) -> Expr:
    match node:
        case Var(extent=1):
            return ZERO
        case Quotient():
            return _divide(node.operand, node.n)
        case Remainder():
            return _modulo(node.operand, node.n)
        case Below():
            return _below(node.operand, node.n)
        case Sum():
            return _recombine(node)
        case Divided(divisor=Sum(terms=()) as known):
            return _simplify_node(divided(node.kind, node.operand, max(known.constant, 1)))
        case Divided(kind="//" | "%") if node.operand is ZERO:
            return ZERO
    return node


def _separate(index: Expr, n: int) -> tuple[Expr, Expr]:
    """(whole, rest) such that index = whole * n + rest."""
    terms, constant = parts(index)
    whole = linear(((atom, factor // n) for atom, factor in terms if factor % n == 0), constant // n)
    return whole, linear(((atom, factor) for atom, factor in terms if factor % n), constant % n)


def _digits(index: Expr, n: int) -> Iterator[tuple[int, Expr, Expr]]:
    """Each (base, high, low) with index = high * base + low, low in range(base), and base dividing n."""
    for base in sorted({math.gcd(factor, n) for _, factor in parts(index)[0]} - {1}, reverse=True):
        high, low = _separate(index, base)
        if bounds(low)[0] >= 0 and bounds(low)[1] < base:
            yield base, high, low


def _divide(index: Expr, n: int) -> Expr:
    whole, rest = _separate(index, n)
    low, high = bounds(rest)
    if low // n == high // n:
        return shifted(whole, low // n)
    if digits := next(_digits(rest, n), None):
        part = _divide(digits[1], n // digits[0])
    elif isinstance(rest, Quotient):
        part = _divide(rest.operand, rest.n * n)
    elif isinstance(rest, Remainder) and rest.n % n == 0:
        part = _modulo(_divide(rest.operand, n), rest.n // n)
    else:
        part = Quotient(rest, n)
    return linear([(whole, 1), (part, 1)])


def _modulo(index: Expr, n: int) -> Expr:
    _, rest = _separate(index, n)
    low, high = bounds(rest)
    if low // n == high // n:
        return shifted(rest, -(low // n) * n)
    if digits := next(_digits(rest, n), None):
        base, upper, lower = digits
        return linear([(_modulo(upper, n // base), base), (lower, 1)])
    terms, constant = parts(rest)
    if len(terms) == 1 and isinstance(inner := terms[0][0], Remainder) and inner.n % n == 0:
        return _modulo(linear([(inner.operand, terms[0][1])], constant), n)
    return Remainder(rest, n)


def _below(index: Expr, n: int) -> Expr:
    low, high = bounds(index)
    if high < n or low >= n:
        return TRUE if high < n else FALSE
    terms, constant = parts(index)
    index, n = linear(terms), n - constant
    if isinstance(index, Quotient):
        return _below(index.operand, n * index.n)
    divisions = [(atom, factor) for atom, factor in terms if not _is_size(atom)]
    if len(divisions) == 1 < len(terms) and isinstance(quotient := divisions[0][0], Quotient) and divisions[0][1] == 1:
        rest = linear([(index, 1), (quotient, -1)], -n)  # k // 8 < size,  which is  k < 8 * size
        return _below(linear([(quotient.operand, 1), (rest, quotient.n)]), 0)
    if digits := next(_digits(index, n), None):  # the low digit cannot carry the sum across n
        index = linear([(digits[1], digits[0])])
    return Below(index, n)


def _is_size(atom: Expr) -> bool:
    return isinstance(atom, Symbol) or (bool(atom.children) and all(map(_is_size, atom.children)))


def _recombine(index: Expr) -> Expr:
    """Join each remainder with the quotient that it was split from."""
    simpler = (each for each in _rejoined(index) if complexity(each) < complexity(index))
    return _recombine(result) if (result := next(simpler, None)) else index


def _rejoined(index: Expr) -> Iterator[Expr]:
    terms = dict(parts(index)[0])
    for atom, factor in terms.items():
        if isinstance(atom, Quotient):  # a carry, as in  k // 8 + (k % 8 + 3) // 8,  which is  (k + 3) // 8
            for digit, times in parts(atom.operand)[0]:
                if isinstance(digit, Remainder) and (digit.n, times) == (atom.n, 1):
                    whole = _divide(linear([(atom.operand, 1), (digit, -1), (digit.operand, 1)]), atom.n)
                    yield linear(
                        [(index, 1), (atom, -factor), (whole, factor), (_divide(digit.operand, atom.n), -factor)]
                    )
        if not isinstance(atom, Remainder):
            continue
        quotient, scale = _divide(atom.operand, atom.n), factor * atom.n
        choices = [(quotient, atom.operand)]
        for other in terms:  # the quotient may itself have been shifted, and cut down to a remainder
            if isinstance(other, Remainder) and other is not atom and terms[other] == scale:
                for shift in dict.fromkeys([0, parts(other.operand)[1] - parts(quotient)[1]]):
                    joined = _modulo(shifted(atom.operand, shift * atom.n), atom.n * other.n)
                    choices.append((_modulo(shifted(quotient, shift), other.n), joined))
        for upper, joined in choices:
            divided = [(a, f) for a, f in parts(upper)[0] if isinstance(a, Quotient | Remainder)]
            if divided and all(terms.get(a) == f * scale for a, f in divided):
                yield linear([(index, 1), (atom, -factor), (upper, -scale), (joined, factor)])
