"""Every dtype cast to every other."""

import numpy as np
import pytest
from special_values import DTYPES, calls, check_each, check_traced, special
from support import check, random


def is_undefined(x, target):
    """A float outside an integer dtype's range becomes whatever the processor makes of it."""
    if x.dtype.kind not in "fc" or np.dtype(target).kind not in "iu":
        return False
    limits = np.iinfo(target)
    return np.array([not (np.isfinite(v) and limits.min <= int(v) <= limits.max) for v in x.real])


@pytest.mark.parametrize("source", DTYPES)
def test_every_pair(source, xp):
    # Halfway cases, and cases just past halfway that come out wrong if they are rounded twice.
    edges = [
        127.9,
        -128.9,
        255.9,
        2049,
        2051,
        2049.0000001,
        65519.999,
        65520,
        2**-25,
        2**24 + 1,
        2**31,
        2**63,
        2**64 - 2048,
    ]
    with np.errstate(all="ignore"):
        x = np.concatenate(
            [special(source), np.array(edges).astype(source), np.array([2**60 + 2**36 + 1]).astype(source)]
        )
    casts = {target: lambda x, target=target: x.astype(target) for target in DTYPES}
    check_each(casts, x, xp=xp, ulps=0, excused=lambda target: is_undefined(x, target))


def test_casts_of_indices_and_constants(xp):
    def casts(x):
        indices = [np.arange(5).astype(dtype) + x.astype(dtype) for dtype in DTYPES]
        return indices + [np.full_like(x, 3).astype(dtype) for dtype in DTYPES]

    check(casts, np.arange(5, dtype=np.int8), skip="fold_constants")


CALLS = """
    x.astype(int); x.astype('f2', 'F'); x.astype('f8', order='A'); x.astype('f8', 'C'); x.astype(None)
    x.astype('nonsense')
    x.astype('i1', casting='safe'); x.astype('f8', casting='safe'); x.astype('f8', casting='nonsense')
    x.astype('f8', 'X')
    np.astype(x, 'c8'); np.astype(x, 'f8', 'C'); np.astype(x, dtype='f8'); x[0, 0].astype('f8')
    x[0, 0, ...].astype('f8')
    x.astype('f4', copy=False).fill(1); x.astype('f4', 'C', copy=False).fill(1); x.astype('f4').fill(1)
"""


def test_options_and_refusals_are_numpys():
    x = random((3, 4))
    for each in (x, x.T, x[:, ::2].T):
        for call in calls(CALLS):
            check_traced(f"[{call}, x + 1][{int('fill' in call)}]", x=each)


def test_constants_keep_every_bit():
    functions = {
        f"{value!r}": lambda x, value=value: np.where(x, value, value.dtype.type(1))
        for dtype in DTYPES[1:]
        for value in special(dtype)[:: 97 if "complex" in dtype else 3]
    }
    functions["a third"] = lambda x: x / 3.0 * (1 / 3)
    with np.printoptions(legacy="1.13"):
        check_each(functions, np.array([True, False]), ulps=0)
