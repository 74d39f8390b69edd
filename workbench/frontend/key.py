"""Random keys, as plain Python sees them. keys.py has what the evaluator makes of them."""

import operator
from typing import Any

import numpy as np

from workbench.errors import FuseError
from workbench.frontend.origins import callers_origin
from workbench.ir import philox
from workbench.runtime.arrays import is_array

_SPLIT = 2**63  # `split` folds in the numbers from here on, far from those that people fold in


class Key:
    """The state of `wb.random`: 64 bits that never change. Make one with `key`, `split` or `fold_in`."""

    __slots__ = ("_bits",)

    def __init__(self, seed: Any) -> None:
        self._bits: Any = bits_of_integer(seed, "a seed")

    def __eq__(self, other: object) -> bool:
        return type(other) is Key and bool(self._bits == other._bits)

    def __hash__(self) -> int:
        return hash(self._bits)

    def __repr__(self) -> str:
        return f"wb.random.key({self._bits})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Key, (int(self._bits),)

    def __copy__(self) -> "Key":
        return self

    def __deepcopy__(self, memo: Any) -> "Key":
        return self


def misuse(problem: str) -> FuseError:
    return FuseError(f"wb.random cannot run {callers_origin()}\n{problem}")


def with_bits(bits: Any) -> Key:
    new = object.__new__(Key)
    new._bits = bits
    return new


def bits_of_integer(value: Any, role: str) -> np.uint64:
    is_an_array = is_array(value) or isinstance(value, np.generic)
    if not (not value.shape and value.dtype.kind in "iu" if is_an_array else type(value) is int):
        found = f"{value.dtype}{list(value.shape)}" if is_an_array else type(value).__name__
        way_out = "one from wb.random.key, split or fold_in, or " if role == "a key" else ""
        raise misuse(f"It got a {found} as {role}. Give it {way_out}a single integer.")
    if not -(2**63) <= int(value) < 2**64:
        raise misuse(f"{value} is too large for {role}. Give it an integer that fits in 64 bits.")
    return np.uint64(int(value) % 2**64)


def bits_of(key: Any) -> Any:
    return key._bits if type(key) is Key else bits_of_integer(key, "a key")


def key(seed: Any) -> Key:
    """The key for an integer of up to 64 bits. The integer itself can stand for it."""
    return Key(seed)


def split(key: Any, num: int = 2) -> tuple[Key, ...]:
    """`num` new keys, independent of each other and of `key`."""
    bits = bits_of(key)
    return tuple(fold_in(bits, data) for data in split_data(num))


def split_data(num: Any) -> list[int]:
    """What `split` folds into its key."""
    if not hasattr(type(num), "__index__") or num < 0:
        raise misuse(f"A key cannot be split into {num!r} keys. Give `split` a whole number, 0 or more.")
    return [_SPLIT + i for i in range(operator.index(num))]


def fold_in(key: Any, data: Any) -> Key:
    """A new key from `key` and an integer, such as the number of a step."""
    return with_bits(np.uint64(philox.fold_in(int(bits_of(key)), int(bits_of_integer(data, "the data to fold in")))))
