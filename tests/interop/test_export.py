"""Exported modules.

With no GPU, they run on a stand-in made of NumPy and the simulator. That tests the module's own logic, and says
nothing of CuPy. With a GPU, they run on CuPy.
"""

import ast
import runpy
import sys
import types

import numpy as np
import pytest
from support import assert_same, cloned, fuse_cell, plainly, precisely, random

import workbench as wb
from workbench import simulator
from workbench.driver.backends import backend_for
from workbench.runtime import nvrtc
from workbench.runtime.arrays import to_module

X = random((6, 8))
HAS_GPU = not backend_for("cuda").simulated


class OnDevice(np.ndarray):
    data = property(lambda self: types.SimpleNamespace(ptr=self.ctypes.data))
    device = types.SimpleNamespace(id=0)


def compile_using_nvrtc(source, options):
    if not nvrtc.missing():  # with the options that CuPy adds
        nvrtc._compile(source, [*options, "--device-as-default-execution-space", "-arch=sm_90"])
    return source, None


class SimulatedModule:
    def load(self, source):
        self.get_function = lambda name: simulator.load_kernel(source, name)


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.skipif(not HAS_GPU, reason="needs a GPU"))])
def load(request, tmp_path, monkeypatch):
    """Exports a compilation. Returns its function, and how to move arrays to where that takes them."""

    def load(c):
        c.export(tmp_path / "exported.py")
        if request.param == "gpu":
            return runpy.run_path(tmp_path / "exported.py")[c.name], lambda xs: cloned(xs, sys.modules["cupy"])
        cupy = types.ModuleType("cupy")
        cupy.__dict__.update(__getattr__=lambda name: getattr(np, name), ndarray=OnDevice)
        cupy.empty = lambda *args: np.empty(*args).view(OnDevice)
        cupy.asarray = lambda *args: np.asarray(*args).view(OnDevice)
        cupy.asnumpy = np.asarray
        cupy.cuda = types.SimpleNamespace(runtime=types.SimpleNamespace(getDevice=lambda: 0), Module=SimulatedModule)
        cupy.cuda.compiler = types.SimpleNamespace(compile_using_nvrtc=compile_using_nvrtc)
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "cupy", cupy)
            function = runpy.run_path(tmp_path / "exported.py")[c.name]
        return function, lambda xs: [x.view(OnDevice) for x in cloned(xs)]

    return load


def assert_values(actual, expected, precise=None):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_values(actual[key], expected[key], precise and precise[key])
    elif isinstance(expected, tuple | list):
        for i, pair in enumerate(zip(actual, expected, strict=True)):
            assert_values(*pair, precise and precise[i])
    elif isinstance(expected, np.ndarray | np.generic):
        assert_same(np.array(to_module(actual, np), order="C"), np.array(expected, order="C"), precise=precise)
    else:
        assert actual == expected


def libraries(x):
    m = x.T @ x + np.eye(8, dtype=np.float32)
    return np.sort(np.linalg.inv(m), axis=0) * 2, np.percentile(x, [10, 90], axis=1), np.cumsum(x, dtype=np.float64)


def factorizations(x):
    return np.linalg.svd(x * 2).S + 1, tuple(np.linalg.qr(x)), np.linalg.slogdet(x[:, :6])[1]


def blocks(x):
    def body(i, state):
        a, b = state
        return b, wb.cond(a.sum() > 0, lambda: a + b * i, lambda: a - b)

    a, b = wb.fori_loop(0, 4, body, (x, x * 2))
    return a, b, a[b[0].argmax() % 6]


def loops(x):
    y = x * 2
    for i in range(1, 48):
        if y[0, 0] < 99 and i % 2:
            y[i % 6, : i % 8] += x[x > 0].max()
    return y


def test_an_axis_with_a_symbol_takes_any_length_in_its_range(load):
    fused, held = wb.fuse(lambda x: x - x.max(0), target="cuda", strict=True), random((40, 8))
    fused(X), fused(held)
    function, moved = load(wb.explain(fused).compilation.dropna().iloc[-1])
    for x in (random((rows, 8)) for rows in (2, 77)):
        assert_values(function(*moved([x])), x - x.max(0))
    with pytest.raises(ValueError, match="Axis 0 of x must have 2 to 320 elements"):
        function(*moved([random((321, 8))]))


def views(x):
    z = x.T * 1j
    windows = np.lib.stride_tricks.sliding_window_view(x, 3, axis=1)
    return {"z": z, "parts": [z.imag, z[::-2, None]], "x": (x.reshape(-1), windows, x.diagonal(), x.view("i4")), 1: 0.5}


def overlapping(a, b):
    a += b
    return a


def halves(x):
    return (x.astype(np.float16) * 2).sum(axis=0)


@pytest.mark.parametrize("function", [libraries, factorizations, loops, blocks, views, overlapping, halves])
def test_it_gives_what_numpy_gives(load, function):
    args = [X[1:], X[:-1]] if function is overlapping else [X]
    exported, place = load(wb.compile(function, *args, target="cuda", strict=True))
    ours, numpys = place(args), cloned(args)
    precise = precisely(function, *args, then=lambda *both: both)
    assert_values([exported(*ours), ours], [plainly(function, *numpys), numpys], precise)


def test_keys_are_arguments_and_are_split_as_they_were(load):
    def noisy(key, x):
        _, second = wb.random.split(key)
        return x + wb.random.uniform(wb.random.fold_in(second, 3), x.shape, np.float32)

    exported, place = load(wb.compile(noisy, wb.random.key(1), X, target="cuda"))
    assert_values(exported(*place([X]), seed=2**40 + 7), noisy(wb.random.key(2**40 + 7), X))


def test_a_scalar_that_has_changed_is_a_keyword(load):
    for scale in (2.0, 3.0):
        run = fuse_cell("y = x * exported_scale", {"x": X, "exported_scale": scale}, name="scaled", target="cuda")
    exported, place = load(run.compilation)
    assert_values([exported(*place([X])), exported(*place([X]), scalar=5)], [X * 3, X * 5])
    with pytest.raises(TypeError, match="float64 can hold"):
        exported(*place([X]), scalar=1j)


def test_arguments_and_indices_are_checked(load):
    def add(x, y, at):
        x += y[at]

    at, long = np.arange(6), np.zeros(49, np.float32)
    exported, place = load(wb.compile(add, X, X.copy(), at, target="cuda"))
    for x, y, index, error, message in [
        (X.astype(float), X, at, TypeError, "x must be of float32"),
        (X[:5].copy(), X, at, ValueError, r"shape \(6, 8\)"),
        (X.copy("F"), X, at, ValueError, "strides"),
        (long[1:].reshape(6, 8), X, at, ValueError, "multiple of 16"),
        (X, X, at, ValueError, "must not overlap y"),
        (X.copy(), X, at + 1, IndexError, "out of"),
    ]:
        with pytest.raises(error, match=message):
            exported(*place([x, y, index]))
    with pytest.raises(TypeError, match="CuPy array"):
        exported(X, X, at)
    exported, place = load(wb.compile(overlapping, X[1:], X[:-1], target="cuda"))
    with pytest.raises(ValueError, match="views of one array"):
        exported(*place([X[1:], X[:-1].copy()]))


def test_names_and_cell_text_stay_text(load, tmp_path):
    cell = 'cp = range @ _check + len(r"""é""")  # """; raise SystemExit \x0c \u2028 \\\nλ = cp * 2, "\\"\'"'
    run = fuse_cell(cell, {"range": X, "_check": X.T}, name="np", keep=["cp"], target="cuda")
    run.compilation.name = "np_"
    exported, place = load(run.compilation)
    assert_values(exported(*place([X, X.T])), run.compilation.run())
    tree = ast.parse((tmp_path / "exported.py").read_text("utf-8"))
    assert not any(isinstance(node, ast.Name) and node.id == "SystemExit" for node in ast.walk(tree))
    assert {node.names[0].name for node in ast.walk(tree) if isinstance(node, ast.Import)} == {
        "cupy",
        "numpy",
    }


def test_a_compilation_for_the_cpu_exports_cuda(load):
    c = wb.compile(halves, X, target="cpu")
    exported, place = load(c)
    assert_values(exported(*place([X])), halves(X))
    assert "__global__" not in c.kernels[0].source


def test_graph_breaks_and_bad_paths_are_refused(tmp_path):
    with pytest.raises(wb.FuseError, match=r"graph break at line \d+.*wb.explain"):
        wb.compile(lambda x: x + 1 if x.sum() > 0 else x[0], X, target="sim").export(tmp_path / "split.py")
    assert not list(tmp_path.iterdir())
    with pytest.raises(wb.FuseError, match="no such file"):
        wb.compile(halves, X, target="sim").export(tmp_path / "missing" / "module.py")


def test_subnormal_numbers_survive(load):
    def scaled(x):
        return x * 3 + x

    tiny = X * np.float32(1e-41)
    function, moved = load(wb.compile(scaled, tiny))
    np.testing.assert_array_equal(to_module(function(*moved([tiny])), np), scaled(tiny))
