"""Python's spelling of names, values and views. Nothing that a user wrote may become code."""

import builtins
import keyword
import math
import re
from typing import Any

import numpy as np

from workbench.errors import FuseError
from workbench.ir.array_ops.views import slices
from workbench.ir.node import Node
from workbench.runtime.script import tuple_of
from workbench.targets.c.names import identifier

RESERVED = frozenset([*keyword.kwlist, *dir(builtins), "cp", "np", "Any"])


class Code(str):
    """Text that `literal` leaves as it is."""


def python_name(name: str) -> str:
    """A valid name that never starts with an underscore, as the module's helpers do."""
    name = name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else identifier(name)
    return name + "_" if name in RESERVED else name


def comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text).rstrip()


def cuda_literal(source: str) -> str:
    """Only comments can hold quotes or other than ASCII. CuPy writes the source out in the locale's encoding."""
    plain = re.sub('"(?="")', '" ', source).encode("ascii", "backslashreplace").decode()
    return f'r"""\n{plain}"""'


def literal(value: Any) -> str:
    match value:
        case Code():
            return value
        case np.str_():
            return repr(str(value))
        case np.dtype() | type():
            return f'np.dtype("{np.dtype(value).str[1:]}")'
        case np.number() | np.bool_():
            return f"np.{value.dtype}({literal(value.item())})"
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case complex():
            return f"complex({literal(value.real)}, {literal(value.imag)})"
        case tuple():
            return tuple_of(map(literal, value))
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case dict():
            return "{" + ", ".join(f"{literal(key)}: {literal(each)}" for key, each in value.items()) + "}"
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    raise FuseError(f"An exported module cannot hold a {type(value).__name__}. Return arrays, numbers and strings.")


def view_of(x: str, view: Node, index: str | None) -> str:
    """The expression for a view of `x`, as ir/array_ops/views.py evaluates it."""
    match view.op:
        case "slice":
            parts = slices(view["starts"], view["steps"], view.shape)[:-1]
            steps = ["" if s.step == 1 else f":{s.step}" for s in parts]
            bounds = [f"{s.start}:{'' if s.stop is None else s.stop}{by}" for s, by in zip(parts, steps, strict=True)]
            return f"{x}[{', '.join(bounds) or '...'}]"
        case "windows":
            return f"cp.lib.stride_tricks.sliding_window_view({x}, {view.shape[-1]}, {view['axis']})"
        case "transpose":
            return f"{x}.transpose({view['axes']})"
        case "join_lanes":
            x = f"({x} if {x}.strides[-1] == {x}.itemsize else cp.ascontiguousarray({x}))"
    return {
        "reshape": f"{x}.reshape({view.shape})",
        "broadcast": f"cp.broadcast_to({x}, {view.shape})",
        "select": f"{x}[int({index}) % {view.args[0].shape[:1] and view.args[0].shape[0]}, ...]",
        "diagonal": f"{x}.diagonal(0, -2, -1)",
        "reinterpret": f'{x}.view("{view.dtype}")',
        "split_lanes": f'{x}[..., None].view("{view.dtype}")',
        "join_lanes": f'{x}.view("{view.dtype}")[..., 0]',
    }[view.op]
