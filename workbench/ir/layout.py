"""Where an array's elements lie in memory. Layouts are compile-time facts."""

import math
from dataclasses import dataclass
from typing import Any

from workbench.ir.basics import Array, DType, Shape
from workbench.ir.sizes import is_symbolic, magnitude

VECTOR_BYTES = 16  # the widest access that one thread can make


@dataclass(frozen=True)
class Layout:
    """Element `index` lies `offset + sum(index * strides)` bytes into its block of memory."""

    dtype: DType
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def dense(dtype: DType, shape: Shape, order: Shape | None = None) -> "Layout":
        """A new array whose axes nest as in `order`, outermost first. None is C order."""
        strides, step = [0] * len(shape), dtype.itemsize
        for axis in reversed(order or range(len(shape))):
            strides[axis] = step
            step *= shape[axis] if is_symbolic(shape[axis]) else max(shape[axis], 1)
        return Layout(dtype, shape, tuple(strides))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> Shape:
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -magnitude(self.strides[axis])))

    @property
    def span(self) -> tuple[int, int]:
        """The first byte that the array touches, and the one after its last."""
        if self.size == 0:
            return self.offset, self.offset
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.offset + sum(reach for reach in reaches if reach < 0)
        return low, self.offset + sum(reach for reach in reaches if reach > 0) + self.dtype.itemsize

    @property
    def nests(self) -> bool:
        """Whether each stride steps over all the smaller ones, so that an address gives away its index."""
        reach = self.dtype.itemsize
        for axis in reversed(self.order):
            if self.shape[axis] > 1 and self.size:
                if abs(self.strides[axis]) < reach:
                    return False
                reach += (self.shape[axis] - 1) * abs(self.strides[axis])
        return True

    def steps_like(self, strides: tuple[int, ...]) -> bool:
        """Whether `strides` walk this shape in the same way. An axis of one element takes no step."""
        pairs = zip(self.shape, self.strides, strides, strict=True)
        return self.size == 0 or all(n == 1 or ours == theirs for n, ours, theirs in pairs)


@dataclass(frozen=True)
class Input:
    """An argument of a program. Inputs that overlap have the same `memory`."""

    layout: Layout
    memory: int
    misalignment: int = 0  # the first element's address, modulo VECTOR_BYTES
    by_value: bool = False  # a scalar that is passed as a kernel argument


def allocate(xp: Any, dtype: DType, shape: Shape, order: Shape | None) -> Array:
    """A new array of the module `xp` whose axes nest as in `order`."""
    axes = tuple(range(len(shape)))
    if order is None or order == axes:
        return xp.empty(shape, dtype)
    if order == axes[::-1]:
        return xp.empty(shape, dtype, order="F")
    return xp.empty([shape[axis] for axis in order], dtype).transpose(inverse(order))


def inverse(permutation: Shape) -> Shape:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))
