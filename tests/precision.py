"""Run a plain NumPy program in higher precision, to learn how far NumPy itself is from the truth.

On one input, NumPy's error in an element is luck, and may be nil. So it is also measured on inputs close by,
and with the last bit of each maths function in doubt.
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
_MATHS = "exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh cbrt".split()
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
            with _numpy_with(function, _other_maths(run) if run else {}):
                own = call(cloned(given))
            sizes = _float_sizes([given, own])
            if _HAS_LONG_DOUBLE or 8 not in sizes:
                with suppress(TypeError, ValueError), _numpy_with(function, _wider_types(min(sizes, default=8))):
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


def _wider_types(narrowest):
    """A cast to less than `narrowest` bytes is meant to lose digits, and stays."""
    dtypes = (dtype for dtype in map(np.dtype, _NAMES) if np.finfo(dtype).dtype.itemsize >= narrowest)
    return {dtype.name: np.dtype(_WIDER[dtype.char]).type for dtype in dtypes}


def _other_maths(seed):
    """Functions that are off by an ulp. Near -1, NumPy's `tanh` is too good to show what `1 + tanh` risks."""
    rng = np.random.default_rng(seed)

    def call(function, *args, **options):
        y = function(*args, **options)
        if is_array(y) and y.dtype.kind == "f" and len(args) == 1 and not options:
            y += np.where(np.isfinite(y), np.spacing(y), 0) * rng.integers(-1, 2, y.shape, np.int8)
        return y

    return {name: functools.partial(call, getattr(np, name)) for name in _MATHS}


@contextmanager
def _numpy_with(function, replacements):
    """Changes what `np.name` means in the function's module, and nowhere else."""
    numpy = types.ModuleType("numpy")
    vars(numpy).update(replacements, __getattr__=functools.partial(getattr, np))
    names = getattr(getattr(function, "func", function), "__globals__", {})
    if names.get("np") is not np:
        yield
        return
    names["np"] = numpy
    try:
        yield
    finally:
        names["np"] = np
