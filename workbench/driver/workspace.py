"""Memory for the tensors that live only between two kernels."""

from collections import defaultdict
from collections.abc import Callable

from workbench.ir.basics import Array

Allocator = Callable[[], Array]  # there is one for each layout


class Workspace:
    """Hands a freed array to the next tensor of its layout. Launches run in order, so that is safe at once."""

    def __init__(self) -> None:
        self._free: dict[Allocator, list[Array]] = defaultdict(list)

    def take(self, allocator: Allocator) -> Array:
        if arrays := self._free.get(allocator):
            return arrays.pop()
        self.release()
        return allocator()

    def give_back(self, allocator: Allocator, array: Array) -> None:
        self._free[allocator].append(array)

    def release(self) -> None:
        """Called before anything else is allocated, so that keeping arrays never raises the peak."""
        self._free.clear()
