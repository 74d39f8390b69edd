"""A launch's arguments as the checker takes them: blocks of memory, pointers into them, and values."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.errors import FuseError
from workbench.ir.basics import Array, DType
from workbench.ir.layout import VECTOR_BYTES
from workbench.runtime.arrays import address, layout_of, signature_of

_ALLOCATION_BYTES = 256  # what CUDA aligns an allocation to


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: DType  # its own, or that of what it points to. A struct's is void.
    alignment: int
    is_pointer: bool
    is_const: bool


@dataclass(frozen=True)
class Named:
    """An array within a region, by the bytes that it spans there."""

    name: str
    item_bytes: int
    first: int  # where the kernel's pointer points
    span: tuple[int, int]
    is_const: bool = False


@dataclass(frozen=True)
class Region:
    """Memory in one piece: a shared array, an argument, or several that overlap."""

    space: str
    arrays: list[Named]
    phase: int  # how far it starts past an aligned address
    rank: int = 0

    def array_at(self, offset: int) -> Named:
        """The array that holds this byte, or else the nearest."""
        return min(self.arrays, key=lambda each: max(each.span[0] - offset, offset + 1 - each.span[1], 0))


class Arguments:
    def __init__(self, kernel: str, parameters: Sequence[Parameter], args: Sequence[Any]) -> None:
        if len(args) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise FuseError(f"{kernel} takes {len(parameters)} arguments ({names}), and was given {len(args)}.")
        self._args = [_checked(*pair) for pair in zip(parameters, args, strict=True)]
        facts = signature_of(self._args)
        memories = list(dict.fromkeys(fact.memory for fact in facts if not fact.by_value))
        self.regions: dict[int, Region] = {}
        self.data: list[Array] = []  # the bytes of each region, where they lie
        self._regions: list[Any] = []
        for slot, memory in enumerate(memories):
            members = [i for i, fact in enumerate(facts) if fact.memory == memory]
            arrays = [self._args[i] for i in members]
            each = [(parameters[i], facts[i].layout, a.itemsize) for i, a in zip(members, arrays, strict=True)]
            named = [Named(p.name, size, layout.offset, layout.span, p.is_const) for p, layout, size in each]
            start, size = min(layout_of(a, address(a)).span[0] for a in arrays), max(n.span[1] for n in named)
            self.regions[slot] = Region("global", named, _phase(arrays[0], start))
            self.data.append(np.frombuffer(memoryview((ctypes.c_char * size).from_address(start)), np.uint8))
            is_writable = any(a.flags.writeable and not n.is_const for a, n in zip(arrays, named, strict=True))
            sizes = size, arrays[0].itemsize, parameters[members[0]].alignment
            self._regions += [numbers(self.regions[slot].phase, *sizes, is_writable), self.data[-1]]
        self._values: list[Any] = [numbers(len(args))]
        for arg, fact in zip(self._args, facts, strict=True):
            value = arg if fact.by_value else np.int64(fact.layout.offset)
            slot = -1 if fact.by_value else memories.index(fact.memory)
            self._values += [numbers(slot, value.itemsize), value.tobytes()]

    @property
    def chunks(self) -> list[Any]:
        """What `receive_launch` in checker/checker.h reads after the launch's own numbers."""
        return self._regions + self._values


def numbers(*values: int) -> bytes:
    return np.array(values, np.int64).tobytes()


def _phase(array: Array, start: int) -> int:
    """Counts must not depend on where NumPy put an array, so its base is taken to be aligned as on a GPU."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return (start - address(array) + address(array) % VECTOR_BYTES) % _ALLOCATION_BYTES


def _checked(parameter: Parameter, arg: Any) -> Any:
    """A GPU would take any bytes for any parameter. Here a mismatch is an error, and Python's numbers are converted."""
    name, dtype = parameter.name, parameter.dtype
    wanted = f"a struct of {dtype.itemsize} bytes" if dtype.kind == "V" else str(dtype)
    if parameter.is_pointer:
        if not isinstance(arg, np.ndarray) or arg.dtype.hasobject or not arg.dtype.isnative:
            raise FuseError(f"{name} is a pointer, so it needs an array of plain numbers, not {_described(arg)}.")
        same_bits = {dtype.kind, arg.dtype.kind} <= set("biu") and dtype.itemsize == arg.itemsize
        is_bytes = dtype.kind in "iu" and dtype.itemsize == 1
        if not (dtype.kind == "V" or dtype == arg.dtype or same_bits or is_bytes):
            raise FuseError(
                f"{name} points to {wanted}, and its array is of {arg.dtype}. "
                "Convert the array with `astype`, or pass a `view` to read its bits."
            )
        return arg
    if isinstance(arg, np.generic) and dtype.kind == "V" and arg.itemsize == dtype.itemsize:
        return arg
    number = arg.item() if isinstance(arg, np.generic) else arg
    if not isinstance(number, {"f": int | float, "V": ()}.get(dtype.kind, int)):
        raise FuseError(f"{name} is {wanted}, passed by value, and was given {_described(arg)}.")
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
        raise FuseError(f"{name} is {wanted}, which cannot hold {number}. Give it a wider type.")
    return arg if isinstance(arg, np.generic) and arg.dtype == dtype else dtype.type(number)


def _described(arg: Any) -> str:
    return f"an array of {arg.dtype}" if isinstance(arg, np.ndarray) else f"a value of type {type(arg).__name__}"
