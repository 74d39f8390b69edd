"""A cached call checks its guards, which must notice every change. The plain function is the judge."""

import collections
import gc
import sys
import tracemalloc
import types
import weakref

import numpy as np
import pytest
from support import assert_same, random

import workbench as wb
from workbench.frontend.regions.site import Site

WORLD = """
import collections, dataclasses, functools, types
import numpy as np
Pair = collections.namedtuple("Pair", "a b")
GAIN, ZERO, SMALL, MODE, PART = 2.0, 0.0, np.float32(3), "plus", slice(0, 2)
W, LIST, TABLE, PAIR = np.ones(4), [1.0, np.zeros(4)], {"a": 1.0, "b": 5.0}, Pair(1.0, 2.0)
FIRST, SECOND, LOG = [7.0], [7.0], []
SPACE, config = types.SimpleNamespace(k=1.0), types.ModuleType("__main__")
config.k = 1.0
class Base:
    offset = 1.0
class Other:
    offset = 40.0
class Model(Base):
    __neg__ = None
    def __init__(self): self.k = 1.0
    def method(self): return self.k + self.offset
    @property
    def twice(self): return 2 * self.k
    @staticmethod
    def static(): return 1.0
class Twin(Model):
    offset = 9.0
model = Model()
bound = model.method
def helper(a=1.0, *, b=1.0): return a + b + helper.k
helper.k = 1.0
def late():
    try: return config.extra
    except AttributeError: return 0
def counter():
    k = 1.0
    return lambda: k
closure, partial, ufunc = counter(), functools.partial(helper, 1.0, b=1.0), np.abs
def f(x):
    LOG.append(1)
    numbers = [
        GAIN, np.copysign(1, ZERO), SMALL, MODE == "plus", sum([1, 2, 4][PART]), LIST[0], len(LIST), PAIR.b,
        next(iter(TABLE.values())), len(next(iter(TABLE))), FIRST is SECOND, SPACE.k, config.k, model.method(),
        model.twice, model.static(), bound(), helper(), closure(), partial(), abs(-3), late(),
        -model if type(model).__neg__ else 0, ufunc(-4.0), isinstance(GAIN, int),
    ]
    return x * W + LIST[1], [float(number) for number in numbers]
"""
CHANGES = """
GAIN = 3.0; GAIN = 2; ZERO = -0.0; SMALL = np.float32(4); MODE = "minus"; PART = slice(0, 3); W = W * 2; W[0] = 5
LIST[0] = 4.0; LIST.append(0); LIST[1] = W; PAIR = Pair(1.0, 3.0); TABLE["a"] = 3.0; TABLE["a"] = TABLE.pop("a")
TABLE = {"aa": 1.0, "b": 5.0}; SECOND = FIRST; SPACE.k = 2.0; config.k = 2.0; config.extra = 1; model.k = 2.0
model.offset = 5.0; Base.offset = 2.0; Model.offset = 3.0; Model.__bases__ = (Other,); model.__class__ = Twin
Model.method = lambda self: 0; Model.twice = property(lambda self: 0); Model.static = staticmethod(lambda: 0)
Model.__neg__ = lambda self: 8; bound = Twin().method; helper.__defaults__ = (2.0,); helper.__kwdefaults__["b"] = 2.0
helper.k = 2.0; helper.__code__ = (lambda a, *, b: 0).__code__; closure.__closure__[0].cell_contents = 2.0
partial.keywords["b"] = 2.0; partial = functools.partial(helper, 2.0, b=1.0); abs = lambda v: v; ufunc = np.sign
"""


@pytest.fixture
def slow_calls(monkeypatch):
    """Counts the calls that trace."""
    counts, real = collections.Counter(), Site._decide
    monkeypatch.setattr(Site, "_decide", lambda *args: counts.update(["traces"]) or real(*args))
    return counts


@pytest.fixture
def warm(slow_calls):
    def warmed(function, *args, **kwargs):
        fused = wb.fuse(function, target="cuda", strict=True)
        fused(*args, **kwargs), fused(*args, **kwargs)
        slow_calls.clear()
        fused(*args, **kwargs)
        assert not slow_calls
        return fused

    return warmed


@pytest.mark.parametrize("change", CHANGES.strip().replace("; ", "\n").splitlines())
def test_a_change_to_anything_that_was_read_is_noticed(change, warm):
    world, x = {"__name__": "__main__"}, np.arange(1.0, 5.0)
    exec(WORLD, world)
    fused, before = warm(world["f"], x), world["f"](x)
    exec(change, world)
    expected = world["f"](x)
    assert repr(expected) != repr(before)
    for _ in range(3):
        assert_same(fused(x), expected)


def test_an_attribute_of_a_module_that_is_fetched_by_its_name_is_never_stale():
    config, x = types.ModuleType("__main__"), np.arange(4.0)
    fused = wb.fuse(lambda x, name: (x, getattr(config, name)))
    for config.k in (1, 1, 1, 2):
        assert fused(x, "k")[1] == config.k


def test_a_change_to_an_array_is_noticed(xp, warm, slow_calls):
    def f(a, b):
        return a * 2 + b

    base = xp.arange(64.0)
    a, b = base[:16].reshape(4, 4), base[32:48].reshape(4, 4)
    others = [a.T, a[:1], a.view(np.int64), base[1:17].reshape(4, 4), base[24:40].reshape(4, 4), b]
    for other in others:
        fused = warm(f, a, b)
        assert_same(fused(other, b), f(*(each if xp is np else each.get() for each in (other, b))), xp=xp)
        assert slow_calls["traces"] <= 1


@pytest.mark.parametrize("count", [2, 9])
def test_every_overlap_is_noticed(count, warm):
    def f(arrays):
        arrays[0] += arrays[-1]
        return arrays[-1] + 0

    def views(base, last):
        return [base[8 + 16 * i : 12 + 16 * i] for i in range(count - 1)] + [base[last : last + 4]]

    for traced_at in (0, 10):
        fused = warm(f, views(np.zeros(160), traced_at))
        for last in (4, 6, 10, 0):
            plain, mine = np.arange(160.0), np.arange(160.0)
            assert_same([fused(views(mine, last)), mine], [f(views(plain, last)), plain])


def test_an_array_that_has_become_read_only_is_not_written(warm):
    def f(x):
        x += 1

    fused, x = warm(f, np.zeros(4)), np.zeros(4)
    x.flags.writeable = False
    with pytest.raises((ValueError, wb.FuseError), match="read-only"):
        fused(x)
    assert not x.any()


def test_a_cached_call_takes_new_arrays_keys_and_closures(xp, warm, slow_calls):
    def f(x, key, change, *, params):
        noise = wb.random.uniform(wb.random.split(key)[1], x.shape, np.float32, like=x)
        y = change(x) + params["w"] + noise
        return {"y": y, "view": y[1:], "both": (y, [y]), "sum": y.sum(), "x": x}

    def arguments(seed, xp):
        x = xp.asarray(random(8, seed=seed))
        return (x, wb.random.key(seed), lambda v: v * x), {"params": {"w": xp.asarray(random(8, seed=seed + 9))}}

    args, kwargs = arguments(0, xp)
    fused = warm(f, *args, **kwargs)
    for seed in (1, 2):
        (args, kwargs), (plain_args, plain_kwargs) = arguments(seed, xp), arguments(seed, np)
        actual, expected = fused(*args, **kwargs), f(*plain_args, **plain_kwargs)
        assert_same(list(actual.values()), list(expected.values()), xp=xp)
        assert actual["both"][0] is actual["both"][1][0] is actual["y"] and actual["x"] is args[0]
    assert not slow_calls


def test_a_cached_call_keeps_no_argument_alive(warm):
    holder = types.SimpleNamespace(w=random(8))
    fused, reference = warm(lambda holder: holder.w * 2, holder), weakref.ref(holder.w)
    del holder
    gc.collect()
    assert reference() is None and fused


@pytest.mark.parametrize("kind", [float, np.float32, np.float64, int])
def test_a_scalar_that_keeps_changing_is_not_traced_again(kind, xp, slow_calls):
    def step(w, g, rate, *, decay, axis=0):
        w -= rate * g * (1 - decay)
        return w.sum(axis), rate

    if xp is not np and kind not in (float, int):
        pytest.skip("beside CuPy's arrays, NumPy's scalars stay plain")
    fused, g = wb.fuse(step, strict=True), random((4, 4), seed=1)
    for i, rate in enumerate([*range(1, 13), -0.0, 7, -3, 100]):
        if i == 12:
            slow_calls.clear()
        plain, mine = random((4, 4)), xp.asarray(random((4, 4)))
        total, _ = step(plain, g, kind(rate), decay=i / 64, axis=1)
        actual, returned = fused(mine, xp.asarray(g), kind(rate), decay=i / 64, axis=1)
        assert_same([actual, mine], [total, plain], xp=xp)
        assert repr(returned) == repr(kind(rate))
    assert not slow_calls


@pytest.mark.parametrize(
    "body",
    [
        "x + 1 if k > 4 else x - 1",
        "x * math.cos(k)",
        "x * (1 / (k - 20))",
        "(x + 1, k * 2)",
        "x + (type(k) is float)",
        "x + isinstance(k, float)",
        "x + float(k).is_integer()",
        "x + len(str(k))",
        "x + {1: 5}.get(k, 0)",
        "x + k * 2**62 * 4 % 7",
        "x + np.float32(k)",
        "x[: int(k) % 2 + 1]",
    ],
)
@pytest.mark.parametrize("kind", [float, int])
@pytest.mark.sampled(2)
def test_a_changing_scalar_whose_value_python_needs(body, kind):
    f = eval(f"lambda x, k: {body}", {"math": sys.modules["math"], "np": np})
    fused, x = wb.fuse(f, target="cuda", strict=True), random(4)
    for k in map(kind, [*range(12), 2**40]):
        assert_same(fused(x, k), f(x, k))


def test_a_changing_scalar_that_is_stored_is_stored_every_time():
    state = {"rate": 1.0}

    @wb.fuse
    def f(x, rate):
        state["rate"] = rate
        return x * rate

    for before, rate in [(1.0, 1.0), (2.0, 2.0), (2.0, 3.0), (2.0, 4.0), (2.0, 5.0)]:
        state["rate"] = before
        assert_same([f(np.ones(4), rate), state["rate"]], [np.full(4, rate), rate])


def test_running_out_of_memory_is_a_clear_error_that_holds_on_to_nothing(monkeypatch):
    fused, x = wb.fuse(lambda x: np.sort(x + 1), target="sim"), np.zeros(2**18)
    for _ in range(2):  # while it is traced, and then from the cache
        with monkeypatch.context() as patch:
            patch.setattr("workbench.driver.host_code.address", lambda _: np.empty(2**49))  # after the sort
            tracemalloc.start()
            try:
                with pytest.raises(wb.FuseError, match=r"not enough memory.*4\.00 PiB") as caught:
                    fused(x)
                arrays = tracemalloc.take_snapshot().traces
            finally:
                tracemalloc.stop()
        assert isinstance(caught.value, MemoryError) and x.nbytes not in [array.size for array in arrays]
        assert_same(fused(x), x + 1)
