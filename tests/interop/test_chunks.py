"""Fused functions that are given Dask arrays, and Dask and xarray calling fused functions."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from frontend.interpreting import interpret
from support import assert_computes, assert_same, fuse_cell, precisely, random

import workbench as wb

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

X, W, COLUMN = random((12, 6)), random(6, seed=1), random((12, 1), seed=2)
MATRIX, CUBE, LABELS = random((6, 5), seed=3), random((12, 40, 40), seed=4), np.arange(12) % 6
ROWS = (5, 1, 0, 6), -1


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture
def interpreted(monkeypatch):
    """NumPy runs each chunk's graph, which tests the proof and the resizing without the time to compile."""
    monkeypatch.setattr("workbench.interop.dask.chunks.run_program", interpret)


def lazily(function, *args, **kwargs):
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it computed a Dask array")):
        return function(*args, **kwargs)


def check(function, *args, **options):
    results = lazily(wb.fuse(function, **options), *args)
    expected = function(*dask.compute(*args))
    precise = precisely(function, *dask.compute(*args), then=lambda y, _: y if type(y) is tuple else (y,))
    pairs = zip(results, expected, strict=True) if type(expected) is tuple else [(results, expected)]
    for i, (result, wanted) in enumerate(pairs):
        assert isinstance(result, da.Array) and (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        assert_same(np.array(result.compute(), order="C"), np.array(wanted, order="C"), precise=precise[i])
    return results


def normalise(x, w):
    return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * w


def with_writes(x):
    y = np.zeros(x.shape, x.dtype)
    y[:, 1:] = x[:, :-1]
    y[y < 0] = 7
    y[:, [0, 2]] += x[:, :2]
    return y


def with_blocks(x):
    y = wb.fori_loop(0, 3, lambda i, y: y / 2 + x.max(1, keepdims=True) * i, x)
    return wb.cond(W.sum() > 0, lambda y: y + 1, lambda y: y * W, y)


def sweeps(x):
    wide = np.tile(x, 4) * W[LABELS][:, None]
    for j in range(1, 24):
        wide[:, j] = wide[:, j - 1] / 2 + wide[:, :j].max(1)
    return wide


MAPS = {
    "a loop along the rows": sweeps,
    "a selection of columns": lambda x: x[:, W > 0].sum(1),
    "captured operands": lambda x: x * W + COLUMN,
    "results of other shapes": lambda x: (x.sum(1), x.argmax(1), x.T, W * 2, x, W.sum()),
    "no input in the result": lambda x: np.ones_like(x),
    "the whole length": lambda x: x / len(x) + x.size,
    "a branch on the whole length": lambda x: x + 1 if x.shape[0] > 10 else x - 1,
    "along a row": lambda x: np.concatenate([x[:, ::-1], np.diff(x), np.roll(x, 1, 1)], 1) + np.arange(17),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, axis=1).mean(-1),
    "reshapes": lambda x: (x.reshape(12, 2, 3).sum(1), x.ravel(), np.stack([x, -x])[:, :, None], x.repeat(2, 0)),
    "a small product": lambda x: x @ MATRIX,
    "library calls": lambda x: (np.sort(x), x.cumsum(1), np.median(x, 1), np.percentile(x, [5, 50], 1), np.fft.rfft(x)),
    "lookups": lambda x: (W[(x > 0) * 1], x[:, [3, 1]], np.searchsorted(np.sort(W), x)),
    "an element of each row": lambda x: (
        np.take_along_axis(x, LABELS[:, None], 1),
        np.take_along_axis(x, x.argsort(), 1),
    ),
    "writes to its own arrays": with_writes,
    "blocks": with_blocks,
    "a draw that rows share": lambda x: x + wb.random.uniform(wb.random.key(1), (6,)),
}


@pytest.mark.parametrize("name", MAPS)
def test_functions_that_map_over_rows(interpreted, name):
    check(MAPS[name], da.from_array(X, ROWS))


@pytest.mark.parametrize(
    "function",
    [lambda x: x @ CUBE[0], lambda x: x @ x, lambda x: x @ x.mT, lambda x: np.einsum("bii->b", x)],
)
def test_batches_of_matrices(interpreted, function):
    check(function, da.from_array(CUBE, (5, -1, -1)))


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_compiled_with_ragged_chunks(target):
    result = check(normalise, da.from_array(X, ((11, 1), -1)), W, target=target, strict=True)
    assert result.chunks == ((11, 1), (6,))


@pytest.mark.parametrize("name", ["blocks", "an element of each row", "a draw that rows share"])
@pytest.mark.sampled(3)
def test_compiled(name):
    check(MAPS[name], da.from_array(X, (6, -1)), target="cpu", strict=True)


def test_operands_that_are_chunked_unlike(interpreted):
    operands = da.from_array(X, (5, 4)), da.from_array(X, (6, 2)), da.from_array(W, 3), da.from_array(COLUMN, 12)
    check(lambda a, b, w, c, scale: (a * b + w * c * scale, w + 1, c * 2), *operands, da.from_array(X).sum())
    check(lambda a, b: a[:, None] * b, da.from_array(X[:, 0], 5), da.from_array(W, 4))
    check(lambda x: x.reshape(-1, 2, 6).mean(1), da.from_array(X, (4, -1)))
    check(lambda x: x - x.mean(), da.from_array(X, -1))
    check(lambda x: x + 1, da.from_array(X[:0], (1, 2)))


def test_containers_keywords_and_later_changes(interpreted):
    w = W.copy()
    result = wb.fuse(lambda pair, *, by: {"y": pair[0] * by + pair[1], "n": 3})([da.from_array(X, 5), w], by=2)
    w[:] = 0
    assert result["n"] == 3
    assert_same(result["y"].compute(), X * 2 + W)


def test_other_constants_make_other_tasks(interpreted):
    scaled, x = wb.fuse(lambda x, by: x * by), da.from_array(X, 6)
    assert_same(dask.compute(scaled(x, 2), scaled(x, 3)), (X * 2, X * 3))


def test_a_deep_graph_with_many_paths(interpreted):
    def iterated(x):
        for _ in range(600):
            x = np.maximum(x, -x)
        return x

    result = wb.fuse(iterated)(da.from_array(X, 6))
    assert_same(pickle.loads(pickle.dumps(result)).compute(), np.abs(X))


def bump(x):
    x += 1


def bump_captured(x, total=np.zeros(6, np.float32)):  # noqa: B008
    total += 1
    return x


def keep(x, kept=[]):  # noqa: B006
    kept.append(x * 2)
    return x


def count_twice(x):
    rows = np.arange(12)[:, None]
    return x[rows, np.zeros((12, 1), int)] + rows


REFUSED = [
    (lambda x: x - x.mean(0), r"`mean` reduces over axis 0 of x.*line \d+: .*\n.*x\.rechunk\({0: -1}\)"),
    (lambda x: x.argmax(), "reduces over axis 0"),
    (lambda x: x[1:] - x[:-1], "moves elements(.|\n)*map_overlap"),
    (lambda x: x[::-1], "moves elements"),
    (lambda x: x[0], "moves elements"),
    (lambda x: np.roll(x, 1, 0), "moves elements"),
    (lambda x: x[LABELS], "moves elements"),
    (lambda x: np.concatenate([x, x]), "moves elements"),
    (lambda x: x.T.reshape(12, 6), "moves elements"),
    (lambda x: x.reshape(6, 12), "straddle"),
    (lambda x: x.cumsum(0), "`cumsum` works along"),
    (lambda x: np.searchsorted(y := x[:, 0], y), "`searchsorted` works along"),
    (lambda x: (i := (x[:, 0] > 0) * 1)[i], "moves elements"),
    (lambda x: x.T @ x, "reduces over"),
    (lambda x: x[:, None] - x, "pairs every place"),
    (lambda x: x + np.arange(12)[:, None], "position"),
    (lambda x: np.tril(x), "position"),
    (count_twice, "position"),
    (lambda x: x + wb.random.uniform(wb.random.key(1), x.shape), "position"),
    (lambda x: wb.fori_loop(0, 2, lambda i, y: y - y.max(), x), "reduces over"),
    (lambda x: x if x[:, 0].any() else -x, r"needs real values, at line \d+"),
    (lambda x: x[x > 0], "size of a result depends on data"),
    (lambda x: x + da.ones(6), "needs real values"),
    (bump, "writes to its argument"),
    (bump_captured, "writes to"),
    (keep, "keeps an array"),
]


@pytest.mark.parametrize(("function", "reason"), REFUSED)
def test_refusals(function, reason):
    with pytest.raises(wb.FuseError, match=reason):
        lazily(wb.fuse(function), da.from_array(X, ROWS))


def test_an_index_out_of_range_raises_though_no_result_needs_it():
    def looks_up(x, at):
        W[at]
        return wb.fori_loop(0, 20, lambda i, y: y + i, x + at[:, None])

    result = wb.fuse(looks_up)(da.from_array(X, ROWS), da.from_array(np.arange(12), ROWS[:1]))
    with pytest.raises(IndexError):
        result.compute()


def test_a_matrix_times_itself_needs_all_its_rows():
    with pytest.raises(wb.FuseError, match="`einsum` sums products along axis 0"):
        wb.fuse(lambda x: x @ x)(da.from_array(CUBE[0], (20, -1)))


def test_chunks_that_kernels_cannot_take():
    x, double = da.from_array(X, 6), wb.fuse(lambda x: x * 2)
    with pytest.raises(wb.FuseError, match="compute_chunk_sizes"):
        double(x[x > 0])
    with pytest.raises(wb.FuseError, match="MaskedArray"):
        double(da.ma.masked_less(x, 0))
    with pytest.raises(wb.FuseError, match=r"float32.*promised a plain f64"):
        double(x.map_blocks(np.abs, dtype=float)).compute()
    with pytest.raises(wb.FuseError, match="Dask"):
        wb.compile(double, x)


def test_an_index_out_of_range_is_found_in_its_chunk(interpreted):
    result = wb.fuse(lambda i: W[i])(da.from_array(np.array([0, 1, 2, 6]), 2))
    assert_same(result.blocks[0].compute(), W[:2])
    with pytest.raises(IndexError):
        result.compute()


def test_a_cell_leaves_dask_arrays_to_dask_and_says_so(interpreted):
    names = {"np": np, "d": da.from_array(X, ROWS), "w": W, "fused": wb.fuse(normalise)}
    run = lazily(fuse_cell, "v = w * 2\ny = np.exp(d - d.mean(0)) * v + v * d\nz = fused(d, v + 1)", names)
    assert any("d is a dask Array" in split.reason for split in run.breaks)
    assert_same(names["y"].compute(), np.exp(X - X.mean(0)) * W * 2 + W * 2 * X)
    assert_same(names["z"].compute(), normalise(X, W * 2 + 1))
    assert names["z"].name.startswith("normalise")
    with pytest.raises(wb.FuseError, match="d is a dask Array"):
        fuse_cell("y = d + 1", names, strict=True)


def test_map_blocks_with_empty_meta_arrays_on_threads():
    fused, x = wb.fuse(normalise), da.from_array(X, ((6, 0, 6), -1))
    result = x.map_blocks(fused, W)
    assert result.dtype == np.float32
    assert_computes(result.compute(scheduler="threads"), normalise, X, W)
    doubled = x.map_blocks(wb.fuse(lambda x: x * 2 > 1))
    assert type(doubled._meta) is np.ndarray and doubled.dtype == bool
    assert_same(doubled.compute(), X * 2 > 1)


def test_map_overlap():
    def smooth(x):
        return (np.roll(x, 1, 0) + x + np.roll(x, -1, 0)) / 3

    result = da.from_array(X, (7, -1)).map_overlap(wb.fuse(smooth), depth={0: 1}, boundary="periodic")
    assert_same(result.compute(), smooth(X))


@pytest.mark.parametrize("mode", ["parallelized", "allowed"])
def test_xarray(mode):
    xr = pytest.importorskip("xarray")
    operands = xr.DataArray(X, dims=["time", "band"]).chunk(time=11), xr.DataArray(W, dims="band")
    bands = {"input_core_dims": [["band"], ["band"]], "output_core_dims": [["band"]]}
    result = lazily(xr.apply_ufunc, wb.fuse(normalise), *operands, dask=mode, output_dtypes=[X.dtype], **bands)
    assert_computes(result.values, normalise, X, W)


def test_the_examples_of_the_page_run(interpreted, capsys):
    page = (Path(__file__).parents[2] / "docs" / "dask.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "__main__"})
    assert float(capsys.readouterr().out) == pytest.approx(1)
