"""Bring a caller's arrays to where, and how, a program was compiled to find them."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from workbench.errors import OutOfMemory
from workbench.ir.basics import Array
from workbench.ir.layout import Input
from workbench.runtime.arrays import copies, module_of, to_module


class Placement:
    """Arrays on the other side of the bus, or laid out in another way, are copied over and back."""

    def __init__(self, arrays: Sequence[Array], signature: Sequence[Input], xp: Any, conform: bool = True) -> None:
        """`conform` says that the arrays are known to be laid out as in `signature`."""
        self._originals, self.arrays = arrays, list(arrays)
        self.moved = [
            i for i, a in enumerate(arrays) if not isinstance(a, np.generic) and (module_of(a) is not xp or not conform)
        ]
        if self.moved:
            new = _copies([arrays[i] for i in self.moved], [signature[i] for i in self.moved], xp)
            for i, copy in zip(self.moved, new, strict=True):
                self.arrays[i] = copy

    def bring_back(self, outputs: Sequence[Array], modules: Sequence[Any], written: Collection[int]) -> list[Array]:
        for i in self.moved:
            if i in written:
                self._originals[i][...] = to_module(self.arrays[i], module_of(self._originals[i]))
        return [to_module(output, xp) for output, xp in zip(outputs, modules, strict=True)]


def _copies(arrays: Sequence[Array], signature: Sequence[Input], xp: Any) -> list[Array]:
    try:
        return copies(arrays, signature, xp)
    except MemoryError as error:
        failure = str(error)
    raise OutOfMemory.of(failure)  # out here, no traceback keeps the finished copies alive


Runnable = Callable[[Sequence[Array]], list[Array]]
