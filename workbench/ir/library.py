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

# Each library has its own signs for these functions' vectors. They are traced for NumPy's arrays, so NumPy runs them.
HOST_ONLY = ("linalg.eigh", "linalg.svd", "linalg.qr")


def library_function(xp: Any, name: str) -> Callable[..., Array]:
    """A function of NumPy or CuPy by its dotted name, such as "linalg.solve"."""
    return functools.reduce(getattr, name.split("."), xp)


def library_call(xp: Any, function: str, options: tuple[tuple[str, Any], ...]) -> Callable[..., Array]:
    """A function of the operands. The options are its keywords, but for `swapped` and `marks_failure`: ours."""
    keywords = dict(options)
    if function in HOST_ONLY and xp is not np:
        return functools.partial(_on_host, xp, library_call(np, function, options))
    if function == "matmul":
        return functools.partial(_matmul, xp, *keywords.get("swapped", (False, False)))
    marks_failure = keywords.pop("marks_failure", False)
    call = functools.partial(library_function(xp, function), **keywords)
    if marks_failure:
        call = functools.partial(_marking_failure, xp, call)
    return lambda *operands: call(*map(xp.asarray, operands))


def _on_host(xp: Any, call: Callable[..., Array], *operands: Array) -> Array:
    results = call(*map(xp.asnumpy, operands))
    return tuple(map(xp.asarray, results)) if isinstance(results, tuple) else xp.asarray(results)


def _matmul(xp: Any, a_is_transposed: bool, b_is_transposed: bool, a: Array, b: Array) -> Array:
    a = a.swapaxes(-1, -2) if a_is_transposed else a
    b = b.swapaxes(-1, -2) if b_is_transposed else b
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
        first = (result[0] if isinstance(result, tuple) else result).real
        mark = FAILURE_MARKS[first.itemsize]
        first.view(mark.dtype)[...] = mark
        return result
