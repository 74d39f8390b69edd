"""Find the arrays inside objects that cannot be given lazy ones, such as a library's."""

import gc
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from workbench.ir.basics import Array
from workbench.runtime.arrays import is_array

MAX_DEPTH = 7  # enough for a DataFrame in a list
MAX_OBJECTS = 100_000

_LEADS_EVERYWHERE = (type, ModuleType, FunctionType, FrameType)
_ONLY_KEEPS = ("IPython", "ipykernel", "workbench")  # their histories hold arrays, and do nothing with them


def arrays_inside(value: Any) -> list[Array]:
    found, level = [], [value]
    seen: set[int] = set()
    for _ in range(MAX_DEPTH + 1):
        new = {id(each): each for each in level[:MAX_OBJECTS] if type(each) not in (int, float, str)}
        level = [each for key, each in new.items() if key not in seen]
        seen.update(new)
        found += [each for each in level if is_array(each) or issubclass(type(each), np.ndarray)]
        level = gc.get_referents(*filter(_may_be_entered, level))
    return found


def _may_be_entered(value: Any) -> bool:
    kind = type(value)
    is_namespace = kind is dict and "__builtins__" in value
    return not (is_namespace or issubclass(kind, _LEADS_EVERYWHERE) or str(kind.__module__).startswith(_ONLY_KEEPS))
