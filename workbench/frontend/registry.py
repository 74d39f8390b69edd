"""The table of spellings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Spelling:
    function: Callable[..., Any]
    makes_arrays: bool  # it is recorded even with no lazy argument, and is first given NumPy or CuPy


SPELLINGS: dict[str, Spelling] = {}


def spelling(*names: str, makes_arrays: bool = False) -> Callable[[Function], Function]:
    """Names look like "sum", "linalg.norm" and "add.at" for functions, and ".sum" for methods and properties."""

    def register(function: Function) -> Function:
        SPELLINGS.update(dict.fromkeys(names, Spelling(function, makes_arrays)))
        return function

    return register
