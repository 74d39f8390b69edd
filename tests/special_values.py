"""The values on which ops go wrong, and a comparison that sees signed zeros and judges each element alone."""

import gc
from contextlib import contextmanager

import numpy as np
from support import assert_same, cloned, plainly, precisely

import workbench as wb
from workbench.runtime.arrays import layout_of, to_module

INTEGERS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
FLOATS = ["float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *FLOATS, *COMPLEX]


def special(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        values = [0, 1, 2, 3, 6, 7, bits - 1, bits, bits + 1, 100, high // 2 + 1, high - 1, high, low, low + 1]
        return np.array(values + [-1, -2, -7, -bits, -100] * (dtype.kind == "i"), dtype)
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-4, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 30, 100, 1000, limits.max]
    if dtype.kind == "c":
        sizes += [np.log(limits.max) + 0.25, limits.max**0.6]
    reals = np.array([*sizes, np.inf], limits.dtype)
    reals = np.concatenate([reals, -reals, [np.nan]], dtype=limits.dtype)
    return reals if dtype.kind == "f" else complex_grid(reals)


def complex_grid(reals):
    return np.stack(pairs(reals, reals), axis=-1).view(np.result_type(reals, np.complex64))[:, 0]


def pairs(a, b):
    return np.repeat(a, len(b)), np.tile(b, len(a))


def mismatches(actual, expected, ulps, zero_signs=True):
    """Where they differ. The parts of a complex number are judged against its size."""
    if expected.dtype.kind not in "fc":
        return actual != expected
    limits = np.finfo(expected.dtype)
    ours, theirs = (np.stack([each.real, each.imag]).astype(float) for each in (actual, expected))
    with np.errstate(all="ignore"):
        size = np.abs(np.where(np.isfinite(theirs), theirs, 0)).max(axis=0)
        close = np.abs(ours - theirs) <= ulps * (size * float(limits.eps) + float(limits.smallest_subnormal))
    same = close | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    flipped = (ours == 0) & (theirs == 0) & (np.signbit(ours) != np.signbit(theirs))
    flipped &= zero_signs & ~np.isnan(theirs).any(axis=0)  # beside a NaN, C leaves the sign open
    return (~same | flipped).any(axis=0)


def check_each(functions, *args, xp=np, ulps=8, any_zero=(), excused=None):
    """Compile all `functions`, a dict by name, into one program, and compare each element with NumPy's.

    `any_zero` names those whose zeros may have either sign. `excused(name)` masks the elements to ignore.
    """

    def run_all(*args):
        results = {name: function(*args) for name, function in functions.items()}
        return {name: list(each) if isinstance(each, tuple) else [each] for name, each in results.items()}

    def flat(*args):
        return [each for results in run_all(*args).values() for each in results]

    expected = [(name, each) for name, results in plainly(run_all, *args).items() for each in results]
    mine = [to_module(each, xp) for each in args]
    # Unrolled, these long kernels take NVRTC several times as long.
    compilation = wb.compile(flat, *mine, strict=True, target="cuda", skip="unroll,vectorize")
    faults = []
    for actual, (name, wanted) in zip(compilation.run(*mine), expected, strict=True):
        actual = to_module(actual, np)
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), name
        wrong = mismatches(actual, wanted, ulps, name not in any_zero) & ~np.asarray(
            excused(name) if excused else False
        )
        for i in np.flatnonzero(wrong)[:6]:
            operands = ", ".join(str(each[i]) for each in args)
            faults.append(f"{name}({operands}) is {actual[i]!s}, not {wanted[i]!s} (1 of {wrong.sum()})")
    assert not faults, "\n".join(faults)


@contextmanager
def frozen_heap():
    """A trace may search the heap for lazy arrays. Hiding pytest's objects from it makes each one much quicker."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def calls(text):
    return [call.strip() for call in text.strip().replace("\n", ";").split(";")]


def outcome(function, *args):
    try:
        return plainly(function, *args)
    except Exception as error:
        return error


def check_traced(source, **arrays):
    """Compare an expression with its traced graph, which needs no kernel. An error must be of NumPy's type."""
    function = eval(f"lambda {', '.join(arrays)}: {source}", {"np": np})
    theirs, ours = cloned(list(arrays.values())), cloned(list(arrays.values()))
    expected = outcome(function, *theirs)

    def traced():
        strict = not isinstance(expected, Exception)
        return wb.compile(function, *ours, until="trace", strict=strict, target="sim")["trace"].after.run(*ours)

    with frozen_heap():
        actual = outcome(traced)
    what = f"{source} on {', '.join(f'{a.dtype}{list(a.shape)}' for a in arrays.values())}"
    if isinstance(expected, Exception) or isinstance(actual, Exception):
        assert type(actual) is type(expected), f"{what}: {actual!r}, not {expected!r}"
        return
    precise = precisely(function, *arrays.values(), then=lambda result, after: [result, *after])
    assert_same([actual, *ours], [expected, *theirs], what, precise=precise)
    if isinstance(expected, np.ndarray):
        assert layout_of(actual).steps_like(expected.strides), f"{what}: strides"
