"""Simplify index arithmetic, using the range of each variable.

With j in range(8):  (i * 8 + j) // 8  is  i,   (i * 8 + j) % 8  is  j,   j < 8  is true,
and  k // 8 * 8 + k % 8  is  k.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from workbench.ir.expr import FALSE, TRUE, Expr, Var, substitute, transform
from workbench.ir.indices import ZERO, Below, Quotient, Remainder, Sum, bounds, complexity, linear, parts, shifted


def simplify(root: Expr, done: dict[Expr, Expr] | None = None) -> Expr:
    return transform(root, _simplify_node, done)


def instantiate(root: Expr, values: Mapping[Any, Expr]) -> Expr:
    """A formula at other indices."""
    return simplify(substitute(root, values))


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
    if isinstance(rest, Remainder) and rest.n % n == 0:
        return _modulo(rest.operand, n)
    return Remainder(rest, n)


def _below(index: Expr, n: int) -> Expr:
    low, high = bounds(index)
    if high < n or low >= n:
        return TRUE if high < n else FALSE
    terms, constant = parts(index)
    index, n = linear(terms), n - constant
    if isinstance(index, Quotient):
        return _below(index.operand, n * index.n)
    if digits := next(_digits(index, n), None):  # the low digit cannot carry the sum across n
        index = linear([(digits[1], digits[0])])
    return Below(index, n)


def _recombine(index: Expr) -> Expr:
    """Join each remainder with the quotient that it was split from."""
    terms = dict(parts(index)[0])
    for atom, factor in terms.items():
        if not isinstance(atom, Remainder):
            continue
        quotient, scale = _divide(atom.operand, atom.n), factor * atom.n
        # The quotient may itself have been cut down to a remainder.
        choices = [(quotient, atom.operand)] + [
            (_modulo(quotient, other.n), _modulo(atom.operand, atom.n * other.n))
            for other in terms
            if isinstance(other, Remainder) and other is not atom and terms[other] == scale
        ]
        for upper, joined in choices:
            divided = [(a, f) for a, f in parts(upper)[0] if isinstance(a, Quotient | Remainder)]
            if divided and all(terms.get(a) == f * scale for a, f in divided):
                result = linear([(index, 1), (atom, -factor), (upper, -scale), (joined, factor)])
                if complexity(result) < complexity(index):
                    return _recombine(result)
    return index
