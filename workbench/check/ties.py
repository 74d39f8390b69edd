"""Outcomes that rounding allows, and that random errors would almost never hit.

Two sums that are equal but for rounding can be equal, and a divisor that rounding can make positive or negative
can be zero. So the range of such operands is noted over the runs, and some runs make the ties that it allows.
"""

from collections import Counter

import numpy as np

from workbench.ir.basics import BOOL, Array
from workbench.ir.node import Node

_SPECIAL_AT_ZERO = {"divide": 1, "reciprocal": 0, "log": 0, "log2": 0, "log10": 0}  # which operand


class Ties:
    def __init__(self) -> None:
        self._ranges: dict[tuple[Node, int], tuple[Array, Array]] = {}
        self._trips: Counter[Node] = Counter()
        self._random: np.random.Generator | None = None

    def start_run(self, random: np.random.Generator | None) -> None:
        """Without `random`, the run only watches."""
        self._trips, self._random = Counter(), random

    def operands(self, node: Node, operands: list[Array]) -> list[Array]:
        is_test = node.op in ("equal", "not_equal")
        place = 0 if is_test or (node.op == "cast" and node.dtype == BOOL) else _SPECIAL_AT_ZERO.get(node.op)
        if node.op in ("argmax", "argmin") and operands[0].dtype.kind == "f":
            return [self._with_any_winner(node, operands[0])]
        if place is None or operands[place].dtype.kind not in "fc":
            return operands
        x, other = operands[place], operands[1] if is_test else np.zeros((), operands[place].dtype)
        gap = x - other
        low, high = self._range(node, np.stack([gap.real, gap.imag]))
        if not self._random:
            return operands
        can_tie = ((low <= 0) & (high >= 0)).all(0)
        return [*operands[:place], np.where(can_tie, other, x), *operands[place + 1 :]]

    def _with_any_winner(self, node: Node, x: Array) -> Array:
        sign = 1 if node.op == "argmax" else -1
        low, high = self._range(node, sign * x)
        if not self._random or not x.size:
            return x
        can_win = (high >= np.fmax.reduce(low, node["axes"], keepdims=True)) & ~np.isnan(x)
        is_open = (can_win & (low < high)).any(node["axes"], keepdims=True)  # of exact equals, the first must win
        return np.where(is_open & ~np.isnan(x), sign * can_win * (1 + self._random.random(x.shape)), x)

    def _range(self, node: Node, value: Array) -> tuple[Array, Array]:
        self._trips[node] += 1
        key = node, self._trips[node]
        low, high = self._ranges.get(key, (value, value))
        self._ranges[key] = np.fmin(low, value), np.fmax(high, value)
        return self._ranges[key]
