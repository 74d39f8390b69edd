import numpy as np
import pytest
from support import check, random
from sweeps import function_of, in_kernels, layouts, lines, sweep

import workbench as wb

CUBES = layouts((2, 3, 4))
MADE = """
    np.zeros(3), np.zeros((2, 3), np.int8, "F"), np.ones((), bool), np.ones([2, 0]), np.empty((2, 3)).shape
    np.full((2, 3), 7), np.full(3, 2.5, np.int32), np.full((2, 3), [1, 2, 3], order="F"), np.full(2, 1j)
    np.eye(3), np.eye(2, 4, 1, np.int8), np.eye(4, k=-2, order="F")
    np.eye(2, k=10**30), np.eye(0), np.identity(3, bool)
    np.tri(3), np.tri(2, 4, -1, dtype=int)
    np.arange(0), np.arange(5, 1), np.arange(2, dtype=bool), np.arange(1), np.linspace(0, 1, 0), np.linspace(0, 1, 1)
    np.array([[1, 2], [3, 4]]) * 2, np.asarray(3.0)
"""
LIKE = """
    np.zeros_like(x), np.ones_like(x, np.int8), np.full_like(x, 3), np.empty_like(x).shape, np.zeros_like(x.sum())
    [np.ones_like(x, order=order, shape=shape) for order in "CFAK" for shape in [None, (4, 3, 2), (2, 5), 3]]
    np.full_like(x, x[0, 0]), np.full_like(x, 2.7, int), np.full((2, 2), x.max()), np.zeros_like([x, x])
    [np.array(x, order=order) for order in "CFAK"], [np.asarray(x, order=order) for order in "CFAK"]
    [np.asarray(x, np.float64, order) for order in "CFAK"], np.asanyarray(x), np.asarray(x, copy=True)
    np.array(x, ndmin=5), np.array(x, copy=None, ndmin=4)
    np.array(x, copy=False), np.asarray(x.sum()), np.array(x, int)
    np.asarray(x, order="C", copy=False)
    np.array([x, x]), np.asarray((x[0], x[1] > 0), order="F"), np.array([x.max(), 1]), np.array([[x.min(), 2], [3, 4j]])
    np.array([x[0, 0], [1, 2, 3, 4]], np.int16), np.sum([x, 2 * x], axis=0), x[0, 0] + [x.max(), 1, 2, 3]
    np.linspace(x.min(), x.max(), 7), np.linspace(0, x.max(), 4, False, True), np.linspace(x.max(), x.max(), 3)
    np.linspace(x, 2 * x + 1, 3), np.linspace(x[0], 5, 4, axis=-1), np.linspace([0, 1], [1, 1], 3)
"""
REFUSED = """
    np.zeros(-1)
    np.zeros(2.0)
    np.zeros(True)
    np.zeros(3, order="K")
    np.zeros({2, 3})
    np.full(3, 300, np.int8)
    np.full(3, [1, 2])
    np.full(3, x)
    np.zeros_like(x, order="X")
    np.arange(0, 1, 0)
    np.arange(np.nan)
    np.arange(start=3)
    np.arange(3, dtype=bool)
    np.arange(-1, 3, dtype=np.uint8)
    np.linspace(0, 1, -1)
    np.linspace(0, 1, 2.0)
    np.linspace(0, 1, axis=1)
    np.eye(-1)
    np.eye(2.0)
    np.eye(2, k=0.5)
    np.array([x, x[0]])
    np.array([x.sum(), 300], np.int8)
    np.array([x], copy=False)
    np.asarray(x, int, copy=False)
"""
RANGES = """
    np.arange(7), np.arange(3, 40, 4), np.arange(9, -9, -2), np.arange(stop=4), np.arange(2, stop=9, step=3)
    np.arange(250, 260, dtype=np.uint8), np.arange(9, 0, -1, np.uint64), np.arange(0.5, 9, 1.5, dtype=int)
    np.arange(np.int8(5)), np.arange(np.float32(0.1), 3, np.float32(0.3)), np.arange(-0.0, 3), np.arange(0.0, -3, -1)
    [np.arange(*r, dtype=t) for t in "edf" for r in [(0.1, 9, 0.1), (-0.7, 9, 0.83), (1e3, -1e3, -7.7), (3000,)]]
    np.linspace(0, 1), np.linspace(-0.3, 7.1, 101), np.linspace(5, -5, 33, endpoint=False), np.linspace(1, 1, 4)
    np.linspace(-9, 9, 8, dtype=int), np.linspace(0.1, 0.9, 77, dtype=np.float32), np.linspace(0, 1, 5, retstep=True)[0]
    np.linspace(np.float32(0.1), 9, 50), np.linspace(np.float16(0.1), 9, 50), np.linspace(0, 1e-323, 9)
    np.linspace(0.1j, 3 - 1j, 9), np.linspace(0, np.inf, 3)[1:], np.linspace(-0.0, -1, 3)
"""


def test_new_arrays():
    sweep(MADE)


@pytest.mark.parametrize("layout", CUBES)
@pytest.mark.sampled(2)
def test_arrays_made_from_others(layout):
    sweep(LIKE, x=CUBES[layout])


def test_what_numpy_refuses():
    sweep(REFUSED, x=CUBES["C"])


def _bits(value):
    return [_bits(each) for each in value] if isinstance(value, list | tuple) else (value.dtype, value.tobytes())


@pytest.mark.parametrize("case", lines(RANGES))
def test_ranges_are_exact_and_never_stored(case):
    function = function_of([case], [])
    compilation = wb.compile(function, until="fuse", strict=True)
    assert not compilation.inputs
    with np.errstate(all="ignore"):
        assert _bits(compilation["trace"].after.run()) == _bits(compilation["fuse"].after.run()) == _bits(function())


def test_ranges_stay_exact_in_kernels():
    function = function_of(["np.arange(0.1, 10.05, 0.1, np.float32), np.linspace(-0.3, 7.1, 100)"], [])
    compilation = wb.compile(function, strict=True)
    assert _bits(compilation.run()) == _bits(function())
    assert not any("fma" in kernel.ptx for kernel in compilation.kernels)


def test_made_arrays_fuse_away(xp):
    case = "x * np.eye(5, 7) + np.arange(7) + np.linspace(0, 1, 5)[:, None] + np.ones_like(x) + np.full(7, 2)"
    compilation = in_kernels(case, xp, x=random((5, 7)))
    assert len(compilation.kernels) == 1 and list(compilation.inputs) == ["x"]


def test_each_call_gets_a_new_array_from_a_list():
    @wb.fuse
    def bump(x):
        table = np.array([1.0, 2.0, 3.0])
        table += x
        return table, np.asarray([4, 5])

    for _ in range(3):
        table, constant = bump(np.ones(3))
        assert table.tolist() == [2, 3, 4] and constant.tolist() == [4, 5]
        constant += 1


def test_the_device_of_an_array_is_known():
    def f(x):
        y = x + np.ones(3, device=x.device)
        return np.zeros_like(y, device=y.device) - y, x.device

    check(f, random(3))
    with pytest.raises(ValueError, match="Device not understood"):
        wb.fuse(lambda x: x + np.ones(3, device="gpu"))(random(3))
