"""What stays in one region, what is left to NumPy, and what `wb.explain` says of both."""

import contextvars
import importlib.util
import inspect
import signal
import textwrap
import threading
import warnings

import numpy as np
import pytest
from frontend.interpreting import interpreted
from support import assert_same, fuse_cell

import workbench as wb
from workbench.ir.interpret_graph import quietly
from workbench.ir.stages import Stages
from workbench.targets.cpu import loader

HEAD = "import dataclasses, collections, functools, math, types\nimport numpy as np\n"


@pytest.fixture(params=["with source", "without source"])
def load(request, tmp_path):
    """Runs a module's text, and returns its globals. Without source, the evaluator follows bytecode."""

    def load(text):
        text = HEAD + textwrap.dedent(text)
        if request.param == "without source":
            exec(text, namespace := {"__name__": "__main__"})
            return namespace
        (path := tmp_path / "users_code.py").write_text(text)
        spec = importlib.util.spec_from_file_location("__main__", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return vars(module)

    return load


# Each defines `f(x, t)`, which is called with a new `t` each time.
EVERYDAY = {
    "an array of scalars": "def f(x, t): return x * np.array([x.sum(), t, 2.0, x[0]])",
    "a changing index": "rows = np.arange(80.0).reshape(20, 4)\ndef f(x, t): return x + rows[t] * rows[t, 1]",
    "a changing float beside an index array": "at = np.array([3, 0])\ndef f(x, t): return x[at] * (t / 7)",
    "a power of the step": "def f(x, t): return x / (1 - 0.9 ** (t + 1)) + math.sin(t)",
    "a changing flag": "def f(x, t): return x * (t % 2 == 0)",
    "attributes that are set": """
        class Field:
            def __init__(self): self.u, self.steps = np.ones(4), 0
            def step(self, x):
                self.u = self.u * 0.5 + x
                self.steps += 1
                return self.u
        field = Field()
        def f(x, t): return field.step(x) * field.steps
    """,
    "a generator's draws": """
        rng = np.random.default_rng(0)
        def f(x, t): return x * rng.standard_normal(4) + rng.random()
    """,
    "a class whose __init__ draws": """
        rng = np.random.default_rng(0)
        class Layer:
            def __init__(self, n): self.w = rng.normal(size=n) / 2
            def __call__(self, x): return np.maximum(x * self.w, 0)
        def f(x, t): return Layer(4)(Layer(4)(x))
    """,
    "a table of offsets": """
        OFFSETS = np.array([[1, 2], [-1, 3]])
        def f(x, t):
            total = 0
            for shift, weight in OFFSETS:
                total = total + np.roll(x, shift) * weight
            return total
    """,
    "a log": "log = []\ndef f(x, t):\n    log.append((t, float(x.sum())))\n    return x * 2, list(log[-1])",
    "a dict of arrays": """
        state = {"a": np.ones(4), "b": np.zeros(4)}
        def f(x, t):
            for name, value in state.items():
                state[name] = value + x
            return {name: value * 2 for name, value in state.items()}["b"]
    """,
    "records": """
        Pair = collections.namedtuple("Pair", "a b")
        @dataclasses.dataclass
        class Box:
            value: object
            @property
            def twice(self): return self.value * 2
        def f(x, t): return Pair(Box(x).twice, b=1).a + types.SimpleNamespace(v=x).v
    """,
    "closures and generators": """
        def powers(x):
            yield x
            yield x * x
        def f(x, t, *rest, k=2):
            scale = functools.partial(lambda a, v: a * v, k)
            return sum(scale(v) for v in powers(x)) + [x, *rest][0] if x.ndim == 1 and not rest else None
    """,
    "a context and a handler": """
        def f(x, t):
            try:
                with np.errstate(divide="ignore"):
                    y = np.log(x)
            except KeyError:
                y = x
            return y + len(f"step {t:3d}")
    """,
}


@pytest.mark.parametrize("text", EVERYDAY.values(), ids=EVERYDAY)
def test_everyday_code_stays_in_its_region(text, load):
    plain, fused = load(text)["f"], wb.fuse(load(text)["f"], target="sim")
    with interpreted():
        for t in range(12):
            assert_same(fused(np.arange(1.0, 5) + t, t), plain(np.arange(1.0, 5) + t, t))
    entry = fused._fused.code.account.sites[0]
    assert [variant.kind for variant in entry.log] in (["compiled"], ["compiled"] * 2)
    assert sum(variant.runs for variant in entry.log) == 12


def test_a_column_of_a_dataframe_is_an_input_of_a_cell():
    frame = pytest.importorskip("pandas").DataFrame({"x": [1.0, 2.0], "y": [3.0, 5.0]})
    names = {"np": np, "df": frame}
    run = fuse_cell("a = np.exp(df.x.to_numpy())\nb = a * df['y'].values", names, target="sim")
    assert_same(names["b"], np.exp([1.0, 2.0]) * [3, 5])
    assert (run.timing.kernels, run.breaks) == (1, {})


def test_an_integer_that_outgrows_a_kernels_argument():
    def scaled(x, n):
        return x * n

    fused, x = wb.fuse(scaled, target="sim"), np.ones(3)
    for n in (1, 2, 2**63 - 1, 2**63, -(2**63) - 1, 10**30, 3):
        assert_same(fused(x, n), scaled(x, n))


def events(function, event):
    table = wb.explain(function)
    return table[table.event == event]


def test_explain_gives_each_compilation_with_its_reason():
    @wb.fuse(target="sim")
    def f(x):
        y = np.exp(x) + 1
        if y.sum() > 0:
            y = y * 2 + 1
            SEEN.add(0)
        return y

    for size in (4, 4, 5):
        f(np.ones(size))
    table, first_line = wb.explain(f), f.__wrapped__.__code__.co_firstlineno
    assert table.attrs == {"calls": 3, "regions": 2, "compilations": 4}
    compiled, (graph_break, _) = events(f, "compiled"), events(f, "graph break").itertuples()
    assert list(compiled["count"]) == [2, 1, 2, 1] and list(compiled.region) == [1, 1, 2, 2]
    assert list(compiled.reason[:2]) == ["its first run", "the shape of x changed from (4,) to (5,)"]
    assert (graph_break.line, graph_break.count, graph_break.code) == (first_line + 3, 3, "if y.sum() > 0:")
    assert "exp(x)" in str(compiled.compilation.iloc[0]["trace"].after)
    assert "the shape of x changed from (4,) to (5,)" in repr(table) and "Compilation" not in repr(table)
    assert "y.sum() &gt; 0" in table._repr_html_()


def test_explain_refuses_a_function_that_is_not_fused():
    with pytest.raises(wb.FuseError, match="sum is not"):
        wb.explain(np.sum)


SEEN = set()  # to change it keeps a loop in Python


def tiny(x):
    return x[:2] * 2


def element_loop(x):
    y = np.empty(500)
    for i in range(500):
        y[i] = x[i] * 2 + x[i + 1]
        SEEN.add(i)
    return y


def growing(x):
    total = 0
    for n in range(50_000, 50_100):
        total = total + np.sqrt(np.roll(x[:n], 1) * 2 + 1).sum()
    return total


@pytest.mark.parametrize(
    ("function", "reason"), [(tiny, "too small"), (element_loop, "single elements"), (growing, "keeps changing")]
)
def test_what_would_lose_is_left_to_numpy(function, reason):
    fused, x = wb.fuse(function, target="cpu"), np.linspace(0, 1, 60_000)
    for _ in range(3):
        np.testing.assert_allclose(fused(x), function(x), rtol=1e-12)
    assert any(reason in each for each in events(fused, "left to NumPy").reason)
    assert len(events(fused, "compiled")) <= 3


def decisions(function):
    return [variant for site in function._fused.code.account.sites for variant in site.log]


def test_sizes_that_each_come_a_few_times_stop_being_traced():
    def best_of_five(x, y):
        best = -1.0
        for j in range(5):
            if (score := (np.cumsum(y * x[:, j]) ** 2).max()) > best:
                best = score
        return best

    fused, x, rng = wb.fuse(best_of_five, target="cpu"), np.ones((9000, 5)), np.random.default_rng(0)
    counts = []
    for _ in range(2):
        for n in rng.integers(20, 9000, 300):
            assert_same(fused(x[:n], x[:n, 0]), best_of_five(x[:n], x[:n, 0]))
        counts.append(len(decisions(fused)))
    assert counts[1] - counts[0] <= 2 and len(events(fused, "compiled")) <= 5


def test_a_size_that_settles_after_many_others_is_compiled():
    fused = wb.fuse(lambda x: np.tanh(x * 2 + 1) * np.roll(x, 1), target="cpu")  # `roll` needs the size
    for n in [*range(300_000, 300_020), *[400_000] * 8]:
        fused(np.ones(n))
    assert "(400000,)" in events(fused, "compiled").reason.iloc[-1]


def test_a_long_recursion_stays_in_python():
    @wb.fuse(target="cpu")
    def haar(x):
        if len(x) == 1:
            return x
        a, b = haar(x[: len(x) // 2]), haar(x[len(x) // 2 :])
        return np.concatenate([a + b, a - b])

    x = np.arange(1024.0)
    assert_same(haar(x), pytest.importorskip("scipy.linalg").hadamard(1024) @ x)
    assert any("recursion" in reason for reason in events(haar, "graph break").reason)
    assert sum(variant.cost for variant in decisions(haar)) < 3


def test_a_cell_that_has_backed_off_does_not_compile_again_on_each_run():
    cell = "sums = []\nfor n in range(100, 300):\n    sums.append(((x[:n] - x[:n].mean()) ** 2).sum())"
    runs = [fuse_cell(cell, {"x": np.arange(300.0)}, target="cpu") for _ in range(4)]
    assert [run.costs.compiling for run in runs[2:]] == [0, 0]


def test_a_finaliser_runs_between_the_same_prints(capsys):
    class Noisy:
        def __del__(self):
            print("gone")

    def f(x, held):
        print("before")
        held["it"] = x + 1
        print("after")

    wb.fuse(f, target="sim")(np.ones(2), {"it": Noisy()})
    assert capsys.readouterr().out.split() == ["before", "gone", "after"]


def test_a_fused_function_lies_in_its_users_file():
    @wb.fuse(target="sim")
    def f(x):
        warnings.warn("careful", stacklevel=2)

    with pytest.warns(UserWarning) as caught:
        f(np.ones(2))
    assert inspect.getfile(f) == caught[0].filename == __file__


def test_a_pass_that_fails_costs_only_speed(monkeypatch):
    def gelu(x):
        return x * np.tanh(x * 0.37 + 1)

    monkeypatch.setattr(Stages, "verify", lambda self: 1 / 0)
    fused, x = wb.fuse(gelu, target="cpu"), np.linspace(0, 1, 60_000)
    assert_same(fused(x), gelu(x))
    assert "The pass to_stages failed" in events(fused, "left to NumPy").reason.item()
    with pytest.raises(wb.FuseError, match="The pass to_stages failed"):
        wb.fuse(gelu, target="cpu", strict=True)(x)


def test_threads_that_overlap_leave_the_warning_filters_as_they_were():
    before, first, second = list(warnings.filters), quietly(), quietly()
    contexts = [contextvars.copy_context() for _ in range(2)]
    for context, manager in zip(contexts, (first, second), strict=True):
        context.run(manager.__enter__)
    for context, manager in zip(contexts, (first, second), strict=True):
        context.run(manager.__exit__, None, None, None)
    assert warnings.filters == before


def test_strict_compiles_at_a_loss():
    fused = wb.fuse(tiny, target="cpu", strict=True)
    assert fused(np.ones(4)).tolist() == [2, 2] and len(events(fused, "compiled")) == 1


@pytest.mark.parametrize("trips", [20, 3000])
def test_a_long_loops_body_is_compiled_once(trips):
    def relax(u, trips):
        for step in range(trips):
            u = 0.5 * (u + np.roll(u, 1)) + step * 1e-3
            SEEN.add(step)
        return u

    fused, u = wb.fuse(relax, target="cpu"), np.linspace(0, 1, 10_000)
    assert_same(fused(u, trips), relax(u, trips))
    assert list(events(fused, "compiled")["count"]) == [trips]


def test_threads_share_a_function_and_lose_no_write():
    def work(u, counts, name):
        u += 1
        counts[name] += 1

    fused, counts, arrays = wb.fuse(work, target="sim"), dict.fromkeys(range(4), 0), np.zeros((4, 64))

    def run(name):
        for _ in range(200):
            fused(arrays[name], counts, name)

    threads = [threading.Thread(target=run, args=[name]) for name in counts]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert (arrays == 200).all() and list(counts.values()) == [200] * 4


def test_a_table_that_changes_is_never_stale():
    def shifted(x):
        return np.roll(x, offsets[0]) + x[: offsets[1]].sum()

    fused, offsets, x = wb.fuse(shifted, target="sim"), np.array([1, 2]), np.arange(5.0)
    for offsets[:] in [(1, 2), (1, 2), (3, 2), (3, 4), (1, 2)]:
        assert_same(fused(x), shifted(x))


def test_ctrl_c_stops_a_long_kernel_and_leaves_its_input_whole(monkeypatch):
    def smooth(x):
        x[:] = np.sin(x[:, None] * x).mean(0)

    def interrupted_after_one_slice(launch, *args):
        def launch_and_interrupt(arguments, first, count):
            slices.append(count)
            launch(arguments, first, count)
            signal.raise_signal(signal.SIGINT)

        return in_slices(launch_and_interrupt, *args)

    in_slices, slices, x = loader._in_slices, [], np.linspace(0, 1, 200_000)
    monkeypatch.setattr(loader, "_in_slices", interrupted_after_one_slice)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            wb.fuse(smooth, target="cpu")(x)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(slices) == 1 and (x == np.linspace(0, 1, 200_000)).all()
