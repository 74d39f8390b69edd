"""What a library call means: the same for the interpreters and for the host plan."""

import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.ir.basics import FLOAT16, FLOAT32, Array

# The bits of a NaN that no arithmetic makes, by the size of the float.
FAILURE_MARKS: dict[int, Any] = {4: np.uint32(0x7FC0_FA11), 8: np.uint64(0x7FF8_0000_0000_FA11)}


def library_function(xp: Any, name: str) -> Callable[..., Array]:
    """A function of NumPy or CuPy by its dotted name, such as "linalg.solve"."""
    return functools.reduce(getattr, name.split("."), xp)


def call_library(xp: Any, function: str, options: tuple[tuple[str, Any], ...], *operands: Array) -> Array:
    """The options are the function's keywords, but for `swapped` and `marks_failure`, which are ours."""
    keywords = dict(options)
    if function == "matmul":
        return _matmul(xp, *operands, **keywords)
    call = functools.partial(library_function(xp, function), **{k: v for k, v in options if k != "marks_failure"})
    operands = tuple(map(xp.asarray, operands))
    return _marking_failure(xp, call, *operands) if "marks_failure" in keywords else call(*operands)


def _matmul(xp: Any, *operands: Array, swapped: tuple[bool, bool] = (False, False)) -> Array:
    """`swapped` says which operands are given transposed."""
    a, b = (x.swapaxes(-1, -2) if is_swapped else x for x, is_swapped in zip(operands, swapped, strict=True))
    if xp is np and a.dtype == FLOAT16:  # BLAS has no float16, and NumPy's own loop takes minutes
        return np.matmul(a.astype(FLOAT32), b.astype(FLOAT32)).astype(FLOAT16)
    return xp.matmul(a, b)


def _marking_failure(xp: Any, call: Callable[..., Array], matrices: Array, *rest: Array) -> Array:
    """A LinAlgError becomes a result full of marks, so that the rest of the plan runs before a check raises it."""
    try:
        with contextlib.nullcontext() if xp is np else importlib.import_module("cupyx").errstate(linalg="raise"):
            return call(matrices, *rest)
    except np.linalg.LinAlgError:
        result = call(xp.broadcast_to(xp.eye(*matrices.shape[-2:], dtype=matrices.dtype), matrices.shape), *rest)
        mark = FAILURE_MARKS[result.real.itemsize]
        result.real.view(mark.dtype)[...] = mark
        return result
