"""Functions that NumPy and SciPy write in Python, out of other array operations."""

import numpy as np
import pytest
import scipy.special
from support import check, random
from sweeps import in_kernels, layouts, sweep

import workbench as wb

CUBES = layouts((3, 4, 5))
OTHERS = {
    "n": random((3, 4, 5), np.int8),
    "t": np.cumsum(random(5, np.float64, 1) ** 2 + 0.5),
    "h": random((4, 3), np.float16),
}
GRADIENTS = """
    np.gradient(x), np.gradient(x[0, 0]), np.gradient(x[:2], axis=0), np.gradient(x, axis=(2, 0))
    np.gradient(x, 0.1), np.gradient(x[0], 2, np.float64(0.3)), np.gradient(x, t[0], axis=-1, edge_order=2)
    np.gradient(x, edge_order=2), np.gradient(n, 3), np.gradient(h, 0.5), np.gradient(x[0] * 1j)
    np.gradient(x, t, axis=2), np.gradient(x[0], t[:4], t, edge_order=2), np.gradient(x[:2], t[:2], axis=0)
    np.gradient(x, axis=()), np.gradient(x, [0, 2, 4], axis=0), np.gradient(n[0], [0, 1, 3, 7], 0.5, edge_order=2)
    np.gradient(np.where(x > 1, np.nan, x), np.arange(5) * 0.5, axis=2)
"""
CHOICES = """
    np.select([x > 1, x > 0], [x, -x]), np.select([x[0] > 0, n > 0], [1, 2.5], np.nan), np.select([x > 0], [n], x[0, 0])
    np.select([n > 5, n < 0], [n, 300], -200), np.select((x.sum() > 0,), (1,)), np.select([n > 0], [True], False)
    np.select([x[0, 0] > 0], [x], 1j), np.select([x > 0], [np.float64(0.1)], x), np.select([h > 0], [0.1], h)
    np.allclose(x, x + 1e-9), np.allclose(x, 0), np.allclose(n, n[0], atol=300), np.allclose(x[:0], 1)
    r = np.sqrt(x); np.allclose(r, r), np.allclose(r, r, equal_nan=True)
    r = np.sqrt(x); np.array_equal(r, r), np.array_equal(r, +r, True)
    np.array_equal(x, x[0]), np.array_equal(n, n * 1.0), np.array_equal(n[0, 0, :2], [1, 2]), np.allclose(x, x) + True
"""
CROSSES = """
    np.cross(x[..., :3], x[0, 0, 2:]), np.cross(x, n, axis=0), np.cross(n[..., :3], n[..., 2:]), np.cross(h, [0, 0, 1])
    np.cross(x[:, :, 0], h, 0, 1, 0), np.linalg.cross(x[..., :3], t[:3] * 1j)
    np.cross(t[:3], t[2:]), np.cross(x[:0, :, :3], h)
"""
REFUSED = """
    np.gradient(x[:1])
    np.gradient(x[:2], edge_order=2)
    np.gradient(x, edge_order=3)
    np.gradient(x, 1, 2)
    np.gradient(x, t, axis=0)
    np.gradient(x, x[0], axis=0)
    np.gradient(x > 0)
    np.gradient(x, axis=3)
    np.gradient(x, 0, edge_order=2)
    np.select([x > 0], [x, x])
    np.select([x], [x])
    np.select([x > 0], [h])
    np.select([n > 0], [1], n.astype(np.uint8))
    np.allclose(x, h)
    np.cross(x, x)
    np.cross(h > 0, h > 0)
    np.cross(h, h[:2])
    np.cross(h, h, axisc=2)
    np.linalg.cross(h[:, :2], h[:, 1:])
"""


@pytest.mark.parametrize("layout", CUBES)
@pytest.mark.parametrize("cases", [GRADIENTS, CHOICES, CROSSES], ids=["gradients", "choices", "crosses"])
def test_values_layouts_and_types(cases, layout):
    sweep(cases, x=CUBES[layout], **OTHERS)


def test_what_numpy_refuses():
    sweep(REFUSED, x=CUBES["C"], **OTHERS)


def test_they_fuse_with_their_neighbours(xp):
    for case in ["np.hypot(*np.gradient(x[0] * 2, 0.5))", "np.select([x > 1, x > 0], [x * x, x], -1) + 1"]:
        assert len(in_kernels([case], xp, x=CUBES["C"]).kernels) == 1
    in_kernels("np.cross(x[..., :3], x[..., 2:]) / 2, np.gradient(x, t, axis=2)", xp, x=CUBES["F"], t=OTHERS["t"])


def test_allclose_decides_a_branch():
    def settle(x):
        trips = 0
        while not np.allclose(x, np.sqrt(x)):
            x, trips = np.sqrt(x), trips + 1
        return x, trips

    (ours, trips), (theirs, expected) = wb.fuse(settle)(abs(CUBES["C"])), settle(abs(CUBES["C"]))
    np.testing.assert_array_equal(ours, theirs)
    assert trips == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logsumexp(dtype):
    inf, nan = np.inf, np.nan
    rows = [
        [0, -40, -50],
        [800, 800, 1],
        [-inf, -inf, -inf],
        [-inf, 2, 1],
        [inf, 0, inf],
        [inf, nan, 0],
        [-900, -901, -902],
    ]

    def program(special, x):
        along = [
            scipy.special.logsumexp(x, axis, keepdims=keep) for axis in (None, 0, (2, 1)) for keep in (False, True)
        ]
        return scipy.special.logsumexp(special, axis=1), along

    check(program, np.array(rows, dtype), random((3, 4, 5), dtype).copy("F"))


def test_one_call_that_makes_many_temporaries_is_worth_a_kernel():
    x = random((600, 1000), np.float64)
    fused = wb.fuse(lambda x: scipy.special.logsumexp(x, axis=1), target="cpu")
    for _ in range(100):
        result = fused(x)
    np.testing.assert_allclose(result, scipy.special.logsumexp(x, axis=1), rtol=1e-14)
    assert "compiled" in set(wb.explain(fused)["event"])


def test_a_replaced_logsumexp_is_the_one_that_runs(monkeypatch):
    monkeypatch.setattr(scipy.special, "logsumexp", lambda a: a.max())
    assert wb.fuse(lambda x: scipy.special.logsumexp(x + 1))(np.zeros(4)) == 1
