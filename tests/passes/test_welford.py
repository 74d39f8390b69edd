"""A mean and a variance in one pass, against NumPy in its widest float."""

import numpy as np
import pytest
from support import check, plainly, random

import workbench as wb

LENGTH = 203
SPLIT = [("split", "j", 32, "step", "thread"), ("bind", "thread", "threadIdx.x"), ("bind", "i", "blockIdx.y")]
SCHEDULES = {
    "tuned": None,
    "one thread": [],
    "spread rows": [*SPLIT, ("split", "step", 2, "part", "step"), ("rfactor", "part"), ("bind", "part", "blockIdx.x")],
    "cluster": [*SPLIT, ("split", "step", 2, "rank", "step"), ("bind", "rank", "cluster")],
}


def hard_rows(dtype):
    noise, limits = random(LENGTH, np.float64), np.finfo(dtype)
    huge, tiny, large = float(limits.max), float(limits.tiny), 0.1 / float(limits.eps)

    def with_values(*values, at):
        row = noise.copy()
        row[list(at)] = values
        return row

    rows = {
        "ordinary": noise,
        "large mean": noise + large,
        "large negative mean": noise * 8 - large,
        "constant": np.full(LENGTH, large / 3),
        "sorted": np.sort(noise) + large / 100,
        "huge": noise * huge**0.5 / 64,
        "huge constant": np.full(LENGTH, huge / 256),
        "tiny": noise * tiny**0.5 * 64,
        "subnormal constant": np.full(LENGTH, tiny / 4),
        "both infinities": with_values(np.inf, -np.inf, at=[3, 150]),
        "infinity twice": with_values(np.inf, np.inf, at=[3, 35]),
        "all infinite": np.full(LENGTH, -np.inf),
    }
    for name, value in {
        "outlier": min(1e6, huge**0.5),
        "NaN": np.nan,
        "infinity": np.inf,
        "-infinity": -np.inf,
    }.items():
        rows |= {f"{name} at {place}": with_values(value, at=[place]) for place in (0, 100, LENGTH - 1)}
    return list(rows), np.array(list(rows.values()), dtype)


def assert_moments(actual, x, names=None, **where):
    """As good as a few roundings of the exact answer, where the mean's are those of a typical element."""
    wide, ddof = x.astype(np.longdouble), where.pop("ddof", 0)
    centre = np.median(wide, **where, keepdims=True)  # or the reference's own mean would be too coarse for float64
    mean, variance = plainly(lambda: (wide.mean(**where), (wide - centre).var(**where, ddof=ddof)))
    ulps, typical = 16 * np.finfo(x.dtype).eps if x.itemsize > 2 else 1e-3, np.median(np.abs(wide), **where)
    for got, want, floor in ((actual[0], mean, np.where(np.isfinite(typical), typical, 0)), (actual[1], variance, 0)):
        assert (got.dtype, got.shape) == (x.dtype, want.shape)
        close = plainly(np.isclose, got, want, ulps, ulps * floor + np.finfo(x.dtype).smallest_subnormal, True)
        assert close.all(), [(names[i], got[i], want[i]) for i in np.flatnonzero(~close)] if names else (got, want)


def moments(x):
    mean = x.mean(1)
    variance = x.var(1)
    return mean, variance


@pytest.mark.parametrize(
    ("dtype", "schedule"), [*((np.float32, each) for each in SCHEDULES), (np.float16, "tuned"), (np.float64, "tuned")]
)
def test_hard_rows(dtype, schedule):
    names, x = hard_rows(dtype)
    c = wb.compile(moments, x, target="sim", strict=True)
    if SCHEDULES[schedule] is not None:
        c.schedule = dict.fromkeys(c.schedule, SCHEDULES[schedule])
    assert "welford" in str(c.nests)
    for program in (c.nests, c):
        assert_moments(program.run(), x, names, axis=1)


@pytest.mark.parametrize(("axis", "ddof"), [(0, 0), (1, 1), (2, 2), ((0, 2), 1), (None, 0)])
def test_every_axis_and_ddof(axis, ddof):
    x = random((9, 34, 5)) + np.float32(1e5)
    c = wb.compile(lambda x: (x.mean(axis), x.var(axis, ddof=ddof)), x, target="sim", strict=True)
    assert "welford" in str(c.nests)
    assert_moments(c.run(), x, axis=axis, ddof=ddof)


def test_a_long_row_is_spread_over_blocks_and_read_once():
    x = random((2, 300_001)) + np.float32(1e5)
    c = wb.compile(moments, x, target="sim", strict=True)
    assert len(c.kernels) == 2 and sum("x" in map(str, k.operands) for k in c.nests.ir.kernels) == 1
    assert_moments(c.run(), x, axis=1)


def test_too_few_degrees_of_freedom():
    x = np.float32([[1, 2], [3, 3]])
    np.testing.assert_array_equal(plainly(wb.fuse(lambda x: x.var(1, ddof=2), target="sim"), x), [np.inf, np.nan])


def test_squares_around_another_mean_are_left_alone():
    x = random((6, 6))
    for spread in (lambda x: ((x - x.mean(1)) ** 2).sum(1), lambda x: ((x - x.mean(0)) ** 2).sum(1)):
        c = wb.compile(spread, x, until="dce")
        assert "welford" not in str(c["dce"].after)
        np.testing.assert_allclose(c["dce"].after.run(), spread(x), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_the_mean_of_integers_stays_exact_beside_their_variance(dtype):
    def compare(x):
        return x > x.mean(1, keepdims=True), x.mean(1), x.std(1)

    x = np.random.default_rng(0).integers(-5, 6, (300, 45), dtype)
    c = check(compare, x, target="sim")
    np.testing.assert_array_equal(c.run()[1], x.mean(1))
    assert len(c.kernels) == 1 and "welford" in str(c.nests)
