"""Compare fused code with what plain NumPy gives."""

import textwrap
import traceback
import types
from pathlib import Path

import numpy as np
from precision import cloned, plainly, precisely

import workbench as wb
from workbench.api import cell as cell_api
from workbench.api.compilation import run_of
from workbench.check.ledger import Audit
from workbench.driver.backends import HOST, backend_for
from workbench.inspection.step import looked_ahead
from workbench.runtime.arrays import is_array, to_module

ON_CPU = backend_for("auto") is HOST  # as under `make test-cpu`
ULPS = 4  # for a maths function
TIMES_NUMPYS_ERROR = 3


def random(shape, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)
    kind = np.dtype(dtype).kind
    if kind in "biu":
        return rng.integers(0 if kind != "i" else -50, 2 if kind == "b" else 50, shape).astype(dtype)
    values = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if kind == "c" else 0)
    return np.asarray(values).astype(dtype)


def assert_same(actual, expected, what="result", xp=np, *, precise=None, ulps=ULPS):
    """The same kind of thing, with the same dtype, shape, memory order and signs of zeros, and values within `ulps`.

    With `precise`, from `precisely`, an element may instead be a few times as far from the truth as NumPy's is.
    """
    if isinstance(expected, tuple | list):
        assert type(actual) is type(expected) and len(actual) == len(expected), what
        for i, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, f"{what}[{i}]", xp, precise=precise and precise[i], ulps=ulps)
        return
    if not isinstance(expected, np.ndarray | np.generic):
        assert type(actual) is type(expected) and actual == expected, what
        assert not isinstance(expected, float) or np.signbit(actual) == np.signbit(expected), f"{what}: the sign"
        return
    if xp is np:
        assert type(actual) is type(expected), f"{what}: {type(actual)} for {type(expected)}"
        for flag in ("c_contiguous", "f_contiguous", "writeable"):
            assert getattr(actual.flags, flag) == getattr(expected.flags, flag), f"{what}: {flag}"
    else:
        assert type(actual) is xp.ndarray, what
        actual = to_module(actual, np)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected, err_msg=what)
    elif actual.tobytes() != expected.tobytes():
        plainly(_assert_close, np.asarray(actual), np.asarray(expected), what, precise or (), ulps)


def _assert_close(actual, expected, what, precise, ulps):
    ours, theirs, limits = _parts(actual), _parts(expected), np.finfo(expected.dtype)

    def allowed(values):
        return ulps * np.maximum(_size(values) * float(limits.eps), float(limits.smallest_subnormal))

    # Beside a NaN, C leaves the sign of a complex number's other part open.
    flipped = (ours == 0) & (theirs == 0) & (np.signbit(ours) != np.signbit(theirs)) & ~np.isnan(theirs).any(0)
    wrong = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs)) & ~(np.abs(ours - theirs) <= allowed(theirs))
    if wrong.any():
        for truth, error in _numpys_errors(precise, expected):
            wrong &= ~(np.abs(ours - truth) <= TIMES_NUMPYS_ERROR * error + allowed(truth))
            if not wrong.any():
                break
    if (wrong := (wrong | flipped).any(0)).any():
        distance = np.nan_to_num((np.abs(ours - theirs) / np.spacing(_size(theirs).astype(limits.dtype))).max(0))
        at = tuple(map(int, np.unravel_index(np.argmax(np.where(wrong, distance, -1)), wrong.shape)))
        raise AssertionError(
            f"{what} at {at} is {actual[at]!s}, and NumPy gives {expected[at]!s} ({distance[at]:.3g} ulp); "
            f"{wrong.sum()} of {wrong.size} elements are wrong" + ("" if precise else ", with no precise run to go by")
        )


def _numpys_errors(precise, expected):
    """The precise result, with the largest error that NumPy has made so far in each element."""
    truth, error, unit = None, 0, float(np.finfo(expected.dtype).eps)
    for own, wide in precise:
        if np.shape(own) != expected.shape or np.shape(wide) != expected.shape:
            continue
        own, wide = _parts(own), _parts(wide)
        is_first, truth = truth is None, wide if truth is None else truth
        seen = _size(own - wide)
        # A larger gap is no rounding: the wider run has drawn other numbers, read other bits or taken another branch.
        seen = np.where(seen <= np.sqrt(unit) * max(_size(wide).max(), 1), seen, 0)
        if not is_first and np.array_equal(wide, truth, equal_nan=True):
            # The nudge does not reach this result, so its other elements stand in for other runs.
            seen = np.minimum(seen.max(), _size(seen[None] / _size(wide)).max() * _size(wide))
        error = np.maximum(error, seen)
        # An element's partial sums may happen to be small in NumPy's order alone, so a low error is raised a little.
        yield truth, np.clip(np.median(error), error, 3 * error)


def _parts(array):
    """A first axis for the parts of a complex number, in a type that makes differences exact."""
    array = np.asarray(array)
    parts = np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array[None]
    return parts.astype(np.promote_types(parts.dtype, np.float64))


def _size(parts):
    return np.abs(np.where(np.isfinite(parts), parts, 0)).max(0)


def assert_computes(actual, function, *args, what="result", xp=np, ulps=ULPS):
    """`actual` is what the plain `function(*args)` gives, judged against a run of it in higher precision."""
    assert_same(actual, plainly(function, *cloned(args)), what, xp, precise=precisely(function, *args), ulps=ulps)


def check(function, *args, xp=np, steps=True, **options):
    """Compile with no split; run the kernels, and the IR of every step above Loops; compare results and arguments."""
    after = cloned(args)
    expected = plainly(function, *after)
    precise = precisely(function, *args, then=lambda *both: both)
    compilation = wb.compile(function, *cloned(args, xp), **{"strict": True} | options)
    stages = {s.name: s.after for s in compilation.steps if s.changed or s.name == "trace"} if steps else {}
    runs = {name: ir for name, ir in stages.items() if ir.level in ("graph", "stages")} | {"kernels": compilation}
    for name, program in runs.items():
        mine = cloned(args, xp)
        assert_same(program.run(*mine), expected, f"result of {name}", xp, precise=precise[0])
        for i, pair in enumerate(zip(mine, after, strict=True)):
            assert_same(*pair, f"argument {i} after {name}", xp, precise=precise[1][i])
    return compilation


def users_line(caught):
    """The last line of a test file in the traceback."""
    frames = traceback.extract_tb(caught.tb)
    return next(frame.line for frame in reversed(frames) if Path(frame.filename).name.startswith("test_"))


CELLS = {}  # what the magic remembers between the runs of a cell; each test starts with none


def fuse_cell(source, namespace, **options):
    return cell_api.fuse_cell(source, namespace, cells=CELLS, **options)


def _after(setup):
    namespace = {"np": np, "wb": wb, "rng": np.random.default_rng(0), "__name__": "__main__"}
    exec(textwrap.dedent(setup), namespace)
    return namespace


def run_both(setup, cell, **options):
    """Run a cell plainly and fused, each after a setup of its own. Returns both namespaces and the fused run."""
    plain, fused = _after(setup), _after(setup)
    plainly(exec, textwrap.dedent(cell), plain)
    return plain, fused, fuse_cell(textwrap.dedent(cell), fused, **options)


def precise_cell(setup, cell):
    """The reference for the names that a cell leaves behind: `precise_cell(setup, cell)["y"]` is that for `y`."""
    arrays = {name: each for name, each in _after(setup).items() if is_array(each) or isinstance(each, np.generic)}

    def run(*args):
        namespace = _after(setup)
        namespace.update(zip(arrays, args, strict=True), np=np)
        exec(textwrap.dedent(cell), namespace)
        return namespace

    # A precise run replaces `np` among a function's globals, so this one gets a copy of its own.
    return precisely(types.FunctionType(run.__code__, dict(globals()), closure=run.__closure__), *arrays.values())


def check_cell(setup, cell, **options):
    """Every array that the plain cell leaves behind must be the same, unless it is a reported temporary."""
    plain, fused, run = run_both(setup, cell, **options)
    assert fused.keys() - {options.get("name", "_fused")} == plain.keys()
    precise = precise_cell(setup, cell)
    for name, expected in plain.items():
        if isinstance(expected, np.ndarray | np.generic) and name not in run.temporaries:
            assert_same(fused[name], expected, name, precise=precise[name])
    return run


def lowered(compilation):
    return run_of(compilation).parts[-1].lowered


def audit_of(compilation):
    part = looked_ahead(run_of(compilation).parts[-1])
    return Audit(part.lowered, part.bind())
