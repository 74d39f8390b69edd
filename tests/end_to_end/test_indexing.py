import itertools

import numpy as np
import pytest
from support import check_cell, random, users_line
from sweeps import in_kernels, layouts, sweep

import workbench as wb

CUBES = layouts((4, 5, 6))
INDICES = {
    "i": np.array([3, -1, 0, 3, -4]),
    "j": np.array([[1], [-2]], np.int8),
    "f": np.array([[0, 1, 2], [3, 1, 0]], np.uint16).T,
    "k": np.array(2),
    "m": random((4, 5, 6), bool),
    "bad": np.array([1, 6, 0]),
}
READS = """
    x[i], x[:, i], x[..., i], x[j, i], x[j, :, i], x[:, j, i], x[i, i, i], x[f], x[:, f], x[f, f, f], x[0, 0][f]
    x[[0, 2]], x[[[0], [1]], [1, 2]], x[:, (1, 2)], x[range(3)], x[[]], x[:, []], x[i[:0], 1:], x[i, :0]
    x[[True, False, True, False]], x[:, [True] * 5, i], x[[[True] * 5, [False] * 5] * 2]
    x[k], x[k, 1], x[:, k], x[k, k, k], x[k, k, k, ...], x[k, i], x[[k, 1]], x[np.ix_(i, [0, 1])]
    s = i.argmin() - 1; x[s], x[:, s], x[s, 1, s], x[s, ..., s], x[s, s, s, ...], x[s, i], x[s, k], x[s][1:].T
    np.take(x, i), x.take(f, 1), x.take(2, axis=-1)
    x.take(k), x.take([[1, 2]], 0), x.take([], 1), np.take([5, 6, 7, 8], i)
    x.take(bad * 9, 1, mode="wrap"), x.take(bad - 1, 0, mode="clip"), x.take([-9, 9], 0, mode="clip"), x.take(i > 0)
    np.take_along_axis(x, x.argsort(1), 1), np.take_along_axis(x, i[None, None], -1), np.take_along_axis(x, i, None)
    np.take_along_axis(x[:1], j[:, :, None], axis=2), np.take_along_axis(x, x.argmax(0, keepdims=True), 0)
"""
WRITES = """
    x[1:, ::-2] = x[:-1, :3]
    x[0] = [1, 2, 3, 4, 5, 6]; x[1, 1, 1] = 2; x[2] = x[None, None, 3]; x[3, 0, :2] = [x.max(), 1]
    x.fill(3)
    x[0].fill(x.max())
    x[i] = 0
    x[i] = np.arange(5)[:, None, None]
    x[:, i] = x[:, ::-1]
    x[j, :, i] = x[0, :, 0]
    x[:, j, i] = x[:, :2, :5]
    x[1, :, [0, 5]] = [[1], [2]]
    x[i] += 1
    x.T[i, 1:] *= 2
    x[1:, ::-1][:, i] = 4
    x[[]] = 1; x[i, :0] = 1
    x[[True, False, True, False]] = x[:2]
    x[k] = 1; x[:, k] = x[:, 0]; x[k, k, k] = 5; x[k] += 1
    row = x[i.max()]; row[1] = 7; x[3, 2] = 8; row * 2, row
    x[i.min(), 1:] *= 2; x[i[0]][i[1]][i[2]] = 9
    row = x[i[0]]; i[0] = 1; x[3] = 0; row + 1
    x[m] = 0
    x[x > 0] = x.max()
    x[m] = [3]
    x[m[..., 0]] = x[0, 0]
    x[:, m[0]] = x[:, :1, 0]
    x[..., m[0, 0]] = 1; x[m[:, 0, 0], 2] = 2; x[1, :, m[0, 0]] = x[0, :, 0]; x[None, m] = 3
    x.T[m.T] = 1; x[1:][m[1:]] = 2
    np.add.at(x, i, 1)
    np.add.at(x, (j, i), x[0, 0])
    np.add.at(x, (slice(None), [0, 0, 1]), x[:, :3])
    np.add.at(x[0].T, (i, 1), i)
    h = np.zeros(4, np.uint8); np.add.at(h, i, 200); b = np.zeros(4, bool); np.add.at(b, i, i > 0); h, b
    np.put_along_axis(x, x.argmax(1, keepdims=True), 0, 1)
    u = np.zeros(2, np.uint64); u[:] = [2**63 + 1, 1]; u
    np.fill_diagonal(x[0], 1); np.fill_diagonal(x[1], x[2, :, 0])
    i[0] = x[0, 0, 0] * 10; j[0] = i[1]; i[1:] = x[0, 0, :4]; i[[2]] = 2.7
"""
REFUSED = """
    x[bad]
    x[:, -bad]
    x[[4]]
    x[[-5]]
    x[bad.max()]
    x[:0][i]
    x[i, bad]
    x[i, i, i, i]
    x[i, ..., ...]
    x[i, 9]
    x[x]
    x[[0.5]]
    x[[True, False]]
    x[[slice(None), 0]]
    x.take(bad, 0)
    x.take([120])
    x.take(x)
    x.take(i, 3)
    x[:0].take(i, 0, mode="wrap")
    np.take_along_axis(x, i, 0)
    np.take_along_axis(x, m, 0)
    np.take_along_axis(x[0], bad[None], 0)
    np.take_along_axis(x[0], bad[None], 1)
    x[bad] = 1
    x[0, bad] += 1
    x[bad.max()] = 1
    x[bad.max()] += 1
    x[bad.max()][0] = 1
    np.add.at(x, bad, 1)
    np.add.at(x, i, i)
    np.add.at(x, i)
    x[i] = i
    x[0] = x
    x[0, 0] = [[1] * 6]
    x[0, 0, 0] = x[0, 0, :1]
    x[0] = 1j
    x[m] = [[1]]
    x[m] = x[:1, :1, 0]
    x[m] = i
    x[m[0]] = 1
    j[0] = 300
    j[[0]] = 300
    j[0] = i.max() * 100
    i[0] = x.max() * np.nan
    i[0] = np.nan
    x.sum()[...] = 1
    x.fill(i)
    np.broadcast_to(x, x.shape)[i[:0]] = 1
"""


@pytest.mark.parametrize("layout", CUBES)
def test_reads(layout):
    sweep(READS, x=CUBES[layout], **INDICES)


@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_writes(layout):
    sweep(WRITES, x=CUBES[layout], **INDICES)


def test_what_numpy_refuses_leaves_the_array_alone():
    sweep(REFUSED, x=CUBES["C"], **INDICES)


def test_where_the_axes_of_index_arrays_go():
    items = ["i", "j", "1", "::-2", "None", "..."]
    keys = [", ".join(key) for key in itertools.product(items, repeat=4) if {"i", "j"} & set(key)][::7]
    sweep([f"y = x[{key}]; x[{key}] = y * 2; y" for key in keys], x=CUBES["rotated"], **INDICES)


def test_boolean_selection_splits():
    sweep(["x[m] += 1; x[m] = np.exp(x[m]); x[m]"], may_split=True, x=CUBES["C"], m=INDICES["m"])


def test_indexing_in_kernels(xp):
    cases = """
        x[j, :, i] * 2, x.take(f, 1) + 1, np.take_along_axis(x, x.argmax(1, keepdims=True), 1)
        x[i, 1:] += 1; x[x > 1] = 0; np.add.at(x, (j, i), 2); x + 1
    """
    in_kernels(cases, xp, x=CUBES["strided"], **{name: INDICES[name] for name in "ijf"})


def test_a_computed_row_in_kernels():
    in_kernels("x[i.min(), 1:] *= 2; x[i[0]][i[1]] = 9; x[i.max()]", x=CUBES["strided"], i=INDICES["i"])


def test_a_failed_assignment_names_its_line_and_does_not_land():
    @wb.fuse(strict=True)
    def put(x, at):
        x[at] = 1

    x = np.zeros(5)
    with pytest.raises(IndexError, match="size 5") as caught:
        put(x, np.array([0, 2**40, -1]))
    assert users_line(caught) == "x[at] = 1" and not x.any()
    put(x, np.array([0, 0, -1]))
    assert x.tolist() == [1, 0, 0, 0, 1]


def test_cupy_indices_wrap(xp):
    if xp is np:
        pytest.skip("NumPy raises")
    assert wb.fuse(lambda x, at: x[at], strict=True)(xp.arange(5), xp.array([7, -6])).tolist() == [2, 4]


def test_a_row_at_a_computed_index_is_a_view():
    cell = """
        best = table[table[:, 0].argmax()]
        best[1] = -1
        table *= 2
    """
    check_cell("table = rng.random((6, 3))", cell, strict=True, keep=["best"])
