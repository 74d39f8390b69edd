"""The range of values that each element of an array has taken over several runs."""

import numpy as np

from workbench.ir.basics import Array, DType


def parts(array: Array) -> Array:
    """A complex array gets a last axis for its two parts."""
    array = np.asarray(array)
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def differ(a: Array, b: Array) -> Array:
    """Where two arrays have other values. A NaN equals a NaN, and 0.0 equals -0.0."""
    a, b = parts(a), parts(b)
    return (a != b) & ((a == a) | (b == b))


class Spread:
    def __init__(self, first: Array) -> None:
        first = parts(first)
        self._is_float = first.dtype.kind == "f"
        self._low = self._high = first.astype(np.float64 if self._is_float else first.dtype)
        self._has_nan = first != first

    def add(self, sample: Array) -> None:
        sample = parts(sample)
        self._low, self._high = np.fmin(self._low, sample), np.fmax(self._high, sample)
        self._has_nan = self._has_nan | (sample != sample)

    def _bounds(self) -> tuple[Array, Array]:
        """A few runs do not reach the ends of what is possible, so each side gets half the width more."""
        low, high = self._low.astype(np.float64), self._high.astype(np.float64)
        margin = np.where(high > low, high / 2 - low / 2, 0)
        return np.fmin(low, low - margin), np.fmax(high, high + margin)

    def misses(self, other: "Spread", dtype: DType) -> Array:
        """Where the two have no value of `dtype` in common."""
        (low, high), (other_low, other_high) = self._bounds(), other._bounds()
        if self._is_float:
            real = np.finfo(dtype).dtype
            low, high, other_low, other_high = (each.astype(real) for each in (low, high, other_low, other_high))
        meet = (low <= other_high) & (other_low <= high)
        if not self._is_float:  # a double cannot tell large integers apart
            meet &= (self._low < self._high) | (other._low < other._high) | (self._low == other._low)
        return ~(meet | (self._has_nan & other._has_nan))
