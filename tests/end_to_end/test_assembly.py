import itertools

import numpy as np
import pytest
from support import random
from sweeps import in_kernels, layouts, sweep

pytestmark = pytest.mark.filterwarnings("ignore:future versions will not create a writeable array")

CUBES = layouts((3, 4, 5))
OTHERS = {"y": random((3, 4, 5), np.int16, 1).copy("F"), "v": random(4, np.float64), "e": np.ones((0, 4, 5), np.int8)}
CASES = """
    np.concatenate([x, x]), np.concatenate((x, y, x), axis=-1), np.concat([x, y], axis=None), np.concatenate(x, 1)
    np.concatenate([e, x, e]), np.concatenate([e, e]), np.concatenate([x]), np.concatenate([v, [1, 2], x[0, 0]])
    np.concatenate([x, y], dtype=np.float64), np.concatenate([x, y], 1, dtype=np.int8, casting="unsafe")
    o = np.zeros((6, 4, 5)); np.concatenate([x, y], out=o)
    [np.stack([x, x], axis) for axis in range(-1, 4)], np.stack([x, y]), np.stack([x.max(), 2.0]), np.stack(x)
    np.vstack([v, v]), np.vstack((x, y)), np.hstack([v, 1, v]), np.hstack([x, x]), np.dstack([v, v]), np.dstack([x, y])
    np.column_stack([v, x[0], v]), np.append(x, 1), np.append(x, y, axis=1), np.append(v, [1, 2])
    np.pad(x, 1), np.pad(x, (0, 2), constant_values=7)
    np.pad(x, 0), np.pad(e, 1), np.pad(x, 1, constant_values=x.max())
    np.pad(x, ((1, 0), (0, 2), (3, 1)), constant_values=((1, 2), (3, 4), (5, 6))), np.pad(x, [[1], [2], [0]])
    np.pad(y, 2, constant_values=(1.5, -2)), np.pad(y > 0, 1, constant_values=2)
    [np.pad(x, (2, 1), mode) for mode in ["edge", "wrap", "reflect", "symmetric"]]
    np.roll(x, 1), np.roll(x, -7, 1), np.roll(x, (1, 2), (0, -1)), np.roll(x, (1, 2), 0), np.roll(x, 2, (0, 1, 1))
    np.roll(x, 3, 0), np.roll(e, 1, 0), np.roll(x[0, 0, 0], 1), np.fft.fftshift(x), np.fft.ifftshift(x, axes=2)
    np.tile(x, 2), np.tile(x, (2, 1, 1, 3)), np.tile(x, 1)
    np.tile(x, (1, 1, 1, 1)), np.tile(x, (0, 2)), np.tile(x.max(), 3)
    np.repeat(x, 2), x.repeat(3, axis=1), np.repeat(x, [2, 0, 1], 0), x.repeat(0, -1), x.repeat(1, 0), x.repeat([2], 1)
    np.tril(x), np.triu(x), np.tril(x, -1), np.triu(x, k=2), np.tril(v), np.triu(y > 0, -9), np.diag(v), np.diag(v, -2)
    np.diff(x), np.diff(x, 2, 0), np.diff(x, 0), np.diff(x, 7), np.diff(y > 0), np.diff(x, prepend=0, append=y[..., :2])
    np.meshgrid(v, x[0, 0]), np.meshgrid(v, x[0], [1, 2], indexing="ij"), np.meshgrid(v, v, v, sparse=True)
    np.meshgrid(v), np.meshgrid(v, x[0, 0], copy=False)
    np.outer(x, v), np.outer(y, [1, 2]), np.outer(x[0], 2)
    [(np.copy(x, order), x.copy(order)) for order in "CFAK"], np.copy(x), x.copy(), x.max().copy(), np.copy(x.max())
    np.ascontiguousarray(x), np.asfortranarray(x), np.ascontiguousarray(x, np.float64), np.asfortranarray(x.max())
    np.copyto(x, y)
    np.copyto(x, 2, where=y > 0)
    np.copyto(y, x[0], casting="unsafe")
    np.copyto(x, x[None, ::-1])
    r = np.roll(x, 0, 0); r[0] = 1; p = np.pad(x, 0); p[0] = 2; t = np.tile(x, 1); t[0] = 3; r, p, t
"""
REFUSED = """
    np.concatenate([x, x[0]])
    np.concatenate([x, x[:, 1:]])
    np.concatenate([x.sum(), x.sum()])
    np.concatenate([x, x], 3)
    np.concatenate([x, x], dtype=int)
    np.concatenate([x, x], out=x)
    np.stack([x, x[1:]])
    np.stack([x, x], 4)
    np.stack([x, x], (0,))
    np.hstack([v, x])
    np.append(x, v, 0)
    np.pad(x, -1)
    np.pad(x, 1.0)
    np.pad(x, (1, 2, 3))
    np.pad(e, 1, "edge")
    np.pad(x, 1, "edge", constant_values=1)
    np.pad(x, 1, "nearest")
    np.pad(y, 1, constant_values=np.nan)
    np.pad(y, 1, constant_values=100000)
    np.roll(x, (1, 2), (0, 1, 2))
    np.roll(x, 1, 3)
    np.roll(x, [[1]], 0)
    np.tile(x, -1)
    np.tile(x, 1.5)
    x.repeat(-1)
    x.repeat([1, 2], 0)
    np.tril(x.sum())
    np.diag(x)
    np.diff(x, -1)
    np.diff(x.sum())
    np.meshgrid(v, indexing="yx")
    x.copy("X")
    np.copyto(y, x)
    np.copyto(y, 1.5)
    np.copyto(y, 100000)
    np.copyto(v, x)
    np.copyto(x, 1, where=y)
"""


@pytest.mark.parametrize("layout", CUBES)
def test_assembly_has_numpys_values_and_layout(layout):
    sweep(CASES, x=CUBES[layout], **OTHERS)


def test_what_numpy_refuses():
    sweep(REFUSED, x=CUBES["C"], **OTHERS)


@pytest.mark.parametrize("mode", ["edge", "wrap", "reflect", "symmetric"])
def test_padding_wider_than_the_array(mode):
    widths = list(itertools.product([0, 1, 3, 4, 11], [0, 2, 3, 9]))
    sweep([f"[np.pad(v[:{n}], width, {mode!r}) for width in {widths}]" for n in (1, 2, 3, 4)], v=np.arange(1, 5))


def test_what_is_left_to_numpy():
    cases = """
        np.pad(v, 2, "reflect", reflect_type="odd")
        np.repeat(v, (v > 0) + 1)
        np.concatenate([v[2:], v[:2]], out=v)
    """
    sweep(cases, may_split=True, v=OTHERS["v"])


def test_assembly_in_kernels(xp):
    cases = """
        np.concatenate([x, y, x[:, ::-2]], axis=1) * 2
        sum(np.pad(x, ((0, 0), (9, 1), (2, 6)), mode) for mode in ["constant", "edge", "wrap", "reflect", "symmetric"])
        np.roll(x, (1, -2), (1, 2)) + np.tril(x) + np.tile(x[:1], (3, 1, 1)) + np.repeat(x[:, :2], 2, axis=1)
    """
    assert len(in_kernels(cases, xp, x=CUBES["strided"], y=OTHERS["y"]).kernels) <= 8


def test_a_periodic_stencil_is_one_kernel(xp):
    case = "np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u"
    assert len(in_kernels(case, xp, u=random((33, 47))).kernels) == 1


def test_a_stack_of_hundreds():
    in_kernels("np.stack([x[i % 3] * i for i in range(250)])", x=random((3, 4)))


def test_block():
    cases = """
        np.block([[x, n], [np.zeros((1, 4)), 7, v[:3]]]), np.block([v, 1, v.sum()]), np.block([[v], [v]])
        np.block([[[x]], [[n]]]), np.block([x, x[::-1]]), np.block([[1, v[0]], [v[1], 2.5]])
        np.block([[x, x], x])
        np.block([[x], [v[:3]]])
        np.block([[x], []])
        np.block([(x, x)])
    """
    sweep(cases, x=random((3, 4)), n=random((3, 4), np.int8), v=random(5))
