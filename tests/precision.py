"""Run a plain NumPy program in higher precision, to learn how far NumPy itself is from the truth.

On one input, NumPy's error in an element is luck, and may be nil. So it is also measured on inputs close by.
"""

import functools
import types
import warnings
from contextlib import contextmanager, suppress

import numpy as np

from workbench.ir.layout import Input, Layout
from workbench.runtime.arrays import copies, is_array, signature_of

RUNS = 32
NUDGE_ULPS = 16  # enough to make the partial sums of a long row round in another way
_WIDER = {"e": "d", "f": "d", "d": "g", "F": "D", "D": "G"}  # by NumPy's letter for a dtype
_HAS_LONG_DOUBLE = np.finfo(np.longdouble).eps < np.finfo(np.float64).eps
_NAMES = ("float16", "float32", "float64", "complex64", "complex128")


def plainly(function, *args):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return function(*args)


def cloned(arrays, xp=np):
    """Copies with the same strides, alignment and overlaps."""
    real = [a for a in arrays if _holds_numbers(a)]
    new = iter(copies(real, signature_of(real), xp))
    return [next(new) if _holds_numbers(a) else a.copy("K") if is_array(a) else a for a in arrays]


class Precise:
    """Pairs of results, NumPy's own and a more precise one, made when needed. The first is for the true input."""

    def __init__(self, pair):
        self._pair = functools.cache(pair)

    def __getitem__(self, key):
        """The same for one item of the results."""
        return Precise(lambda run: self._pair(run) and tuple(each[key] for each in self._pair(run)))

    def __iter__(self):
        return filter(None, map(self._pair, range(RUNS)))


def precisely(function, *args, then=lambda result, args: result):
    """The reference for `function(*args)`, or for what `then` makes of its result and the arguments afterwards."""
    args = cloned(args)

    def call(args):
        return then(plainly(function, *args), args)

    def pair(run):
        given = _nudged(args, run, NUDGE_ULPS) if run else args
        with suppress(ArithmeticError, IndexError, ValueError):  # a nudge can leave the program's domain
            own = call(cloned(given))
            sizes = _float_sizes([given, own])
            if _HAS_LONG_DOUBLE or 8 not in sizes:
                with suppress(TypeError, ValueError), _wider_names(function, min(sizes, default=8)):
                    return own, call(_widened(given))
            # LAPACK, SciPy and some processors stop at doubles. The effect of the inputs' last bit then stands in.
            return call(_nudged(given, RUNS + run, 1)), own
        return None

    return Precise(pair)


def _holds_numbers(value):
    return is_array(value) and value.dtype.kind in "biufc"


def _is_float(value):
    return (is_array(value) or isinstance(value, np.generic)) and value.dtype.char in _WIDER


def _float_sizes(value):
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [size for item in items for size in _float_sizes(item)]
    return [value.real.dtype.itemsize] if _is_float(value) else []


def _nudged(args, seed, ulps):
    args, rng = cloned(args), np.random.default_rng(seed)
    for x in args:
        if is_array(x) and _is_float(x):
            factors = 1 + rng.uniform(-ulps, ulps, x.shape) * float(np.finfo(x.dtype).eps)
            plainly(np.multiply, x, factors, x)
    return args


def _widened(args):
    """Copies that overlap as the arguments do."""

    def dtype(old):
        return np.dtype(_WIDER.get(old.char, old))

    def scaled(fact):
        old, scale = fact.layout, dtype(fact.layout.dtype).itemsize // fact.layout.dtype.itemsize
        strides = tuple(scale * stride for stride in old.strides)
        return Input(Layout(dtype(old.dtype), old.shape, strides, scale * old.offset), fact.memory)

    args = cloned(args)
    arrays = [a for a in args if _holds_numbers(a)]
    new = iter(copies(arrays, [scaled(fact) for fact in signature_of(arrays)], np))
    return [next(new) if _holds_numbers(a) else dtype(a.dtype).type(a) if _is_float(a) else a for a in args]


@contextmanager
def _wider_names(function, narrowest):
    """Makes `np.float32` a wider type in the function's module. A cast to less than `narrowest` is meant, and stays."""
    numpy = types.ModuleType("numpy")
    numpy.__getattr__ = functools.partial(getattr, np)
    for old in map(np.dtype, _NAMES):
        if np.finfo(old).dtype.itemsize >= narrowest:
            setattr(numpy, old.name, np.dtype(_WIDER[old.char]).type)
    names = getattr(getattr(function, "func", function), "__globals__", {})
    if names.get("np") is not np:
        yield
        return
    names["np"] = numpy
    try:
        yield
    finally:
        names["np"] = np
