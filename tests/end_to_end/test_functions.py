"""`wb.fuse` on functions as people write them."""

import collections
import dataclasses
import functools
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same, random

import workbench as wb

GAIN = 2.0
WEIGHTS = random(8)
STATE = None


def test_arguments_and_results_keep_their_structure(xp):
    Pair = collections.namedtuple("Pair", "a b")

    def f(x, params, *, scale=1):
        y = x * params["w"][0] + params["pair"].b
        return {"y": y * scale, "again": [y, y], "pair": Pair(x, 3)}

    x, fused = random(8), wb.fuse(f, strict=True)
    expected = f(x, {"w": [x + 1], "pair": Pair(0, x + 2)}, scale=3)
    for _ in range(2):
        mine = xp.asarray(x)
        actual = fused(mine, {"w": [mine + 1], "pair": Pair(0, mine + 2)}, scale=3)
        assert_same([actual["y"], actual["again"]], [expected["y"], expected["again"]], xp=xp)
        assert actual["again"][0] is actual["again"][1] and actual["pair"].a is mine and actual["pair"].b == 3


def test_it_is_compiled_once_for_each_signature():
    @wb.fuse(strict=True)
    def f(x):
        return np.floor(x) + np.array([1.0, 2.0])[0]

    x = random((4, 4))
    for each in (x, x + 1, x.T, x.T + 1, x[:2], x.astype(float), x):
        assert_same(f(each), np.floor(each) + np.float64(1))
    assert wb.explain(f).attrs["compilations"] == 4


def test_writes_reach_the_caller_and_overlap_is_part_of_the_signature(xp):
    def f(a, b):
        a += b
        return b * 1

    fused = wb.fuse(f, strict=True)
    for shift in (600, 1, 0, 600):
        plain, mine = np.arange(1200.0), xp.arange(1200.0)
        expected = f(plain[shift : shift + 600], plain[:600])
        assert_same([fused(mine[shift : shift + 600], mine[:600]), mine], [expected, plain], xp=xp)


def test_a_changed_global_is_never_stale(monkeypatch):
    def helper(x):
        return x * GAIN + WEIGHTS

    fused, x = wb.fuse(lambda x: helper(x)), random(8)
    assert_same(fused(x), helper(x))
    for name, value in [("GAIN", 3.0), ("GAIN", 3), ("WEIGHTS", random(8, seed=5)), ("WEIGHTS", random(1))]:
        monkeypatch.setitem(globals(), name, value)
        assert_same(fused(x), helper(x))
    WEIGHTS[:] = 9
    assert_same(fused(x), helper(x))


def test_changed_closures_containers_and_attributes_are_never_stale():
    @dataclasses.dataclass
    class Model:
        w: np.ndarray
        bias: float
        shared = random(8, seed=3)

        def shift(self):
            return self.bias + float(self.shared[0])

    model, options, power = Model(random(8), 1.0), {"sign": [0.0]}, 2

    def f(x):
        return np.copysign(x**power * model.w + model.shift(), options["sign"][0])

    fused, x = wb.fuse(f), random(8)
    for change in ("", "model.bias = 5.0", "model.w = x + 1", "options['sign'][0] = -0.0", "Model.shared[0] = 7"):
        exec(change, {"model": model, "options": options, "Model": Model, "x": x})
        assert_same(fused(x), f(x))
    power = 3
    assert_same(fused(x), f(x))


def test_random_draws_are_fresh_on_every_call():
    rng, reference = np.random.default_rng(1), np.random.default_rng(1)
    fused, x = wb.fuse(lambda x: x + rng.random(8) * rng.random()), random(8)
    for _ in range(3):
        assert_same(fused(x), x + reference.random(8) * reference.random())
    legacy = wb.fuse(lambda x: x + np.random.rand())
    assert legacy(x)[0] != legacy(x)[0]


def test_a_constant_that_is_returned_or_written_is_new_each_time():
    @wb.fuse
    def f(x):
        total = np.array([1.0, 2.0])
        total += x
        return total, np.array([5.0])

    for _ in range(3):
        total, five = f(np.ones(2))
        assert total.tolist() == [2, 3] and five.tolist() == [5]
        five[0] = 0


def test_methods_and_their_changes_to_outside_state(monkeypatch):
    monkeypatch.setitem(globals(), "STATE", None)

    class Average:
        def __init__(self):
            self.value, self.count, self.history = np.zeros(8), 0, []

        @wb.fuse
        def add(self, x):
            global STATE
            self.count += 1
            self.value = STATE = self.value + (x - self.value) / self.count
            self.history.append(self.value * 1)
            return self

    average, xs = Average(), random((3, 8), float)
    for x in xs:
        assert average.add(x) is average
    assert average.count == 3 and STATE is average.value
    assert_same([average.value, average.history[1]], [xs.mean(0), xs[:2].mean(0)])


def test_random_draws_that_no_proxy_sees_are_never_replayed():
    class Noisy:
        def draw(self):
            return np.random.rand()

    def imports(x):
        from numpy.random import rand

        return x + rand()

    noisy, x = Noisy(), np.zeros(3)
    for fused in (wb.fuse(imports), wb.fuse(lambda x: x + noisy.draw())):
        assert fused(x)[0] != fused(x)[0]


def test_a_container_that_is_returned_is_the_callers_own():
    @wb.fuse
    def step(state):
        for array in state:
            array += 1
        return state

    state = [np.zeros(3)]
    assert step(state) is state and step(state) is state and state[0].tolist() == [2, 2, 2]


def test_an_object_that_leads_back_to_itself_is_one_object():
    class Counter:
        def __init__(self):
            self.w, self.count, self.on_step = np.zeros(3), 0, self.tick

        def tick(self):
            self.count += 1
            self.w += 1

        @wb.fuse
        def step(self):
            self.on_step()
            return self.w + self.count

    counter = Counter()
    assert_same([counter.step(), counter.step()], [np.full(3, 2.0), np.full(3, 4.0)])


def test_what_hasattr_or_the_type_of_a_key_shows_is_never_stale():
    class Options:
        pass

    fused, options, n = wb.fuse(lambda n, o, d: n * next(iter(d)) + hasattr(o, "bias")), Options(), np.arange(3)
    assert_same([fused(n, options, {1: 0}), fused(n, options, {1.0: 0})], [n, n * 1.0])
    options.bias = None
    assert_same(fused(n, options, {1: 0}), n + 1)


def test_a_fused_function_inside_another_joins_its_graph():
    inner = wb.fuse(lambda x, k: np.exp(x) * k + WEIGHTS)
    outer, x = functools.partial(lambda k, x: inner(x, k) + inner(x + 1, k), 2), random(8)
    compilation = wb.compile(outer, x, strict=True)
    assert len(compilation.kernels) == 1
    assert_same(compilation.run(x), (np.exp(x) + np.exp(x + 1)) * 2 + 2 * WEIGHTS)


def test_other_threads_never_see_a_lazy_array():
    seen, params = [], {"w": random(8)}

    def look():
        seen.append([type(params["w"]), type(WEIGHTS), type(np)])

    thread = threading.Thread(target=look)

    @wb.fuse
    def f(x):
        thread.start()
        thread.join()
        return np.exp(x) * params["w"] + WEIGHTS

    f(random(8))
    assert seen == [[np.ndarray, np.ndarray, type(threading)]]


def test_several_threads_call_it_at_once():
    def f(x):
        return x - x.max(1, keepdims=True)

    fused, xs = wb.fuse(f), [random((5, 300 + i % 2), seed=i) for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(fused, xs)), list(map(f, xs)))


def test_a_function_that_splits_follows_its_data():
    def f(x):
        x += 1
        return x * 2 if x.sum() > 0 else x[1:] - 1

    fused = wb.fuse(f)
    for start in (5.0, -5.0):
        assert_same(fused(np.full(4, start)), f(np.full(4, start)))
    x = np.ones(4)
    compilation = wb.compile(f, x)
    assert x.tolist() == [1] * 4 and len(compilation.parts) == 2
    assert_same(compilation.run(np.full(4, -5.0)), f(np.full(4, -5.0)))
    with pytest.raises(wb.FuseError, match=r"x\.sum\(\) > 0.*\n.*branches on the value"):
        wb.fuse(strict=True)(f)(x)


def test_no_cache_keeps_an_argument_alive_and_calls_record_no_timing():
    fused, x, rows = wb.fuse(lambda x: x[1:] * 2), random(8), len(wb.timings())
    references = [weakref.ref(x), weakref.ref(fused(x))]
    del x
    gc.collect()
    assert [reference() for reference in references] == [None, None] and len(wb.timings()) == rows


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skip": ["inlin"]}, "Did you mean 'inline'"),
        ({"skip": "to_loops"}, "Lowering needs"),
        ({"target": "cude"}, "Did you mean 'cuda'"),
        ({"fastmath": True}, "Did you mean 'fast_math'"),
        ({"schedule": 3}, "c.schedule"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(wb.FuseError, match=message):
        wb.fuse(**options)
