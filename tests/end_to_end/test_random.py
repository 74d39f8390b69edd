"""wb.random: the published bits, and the same ones at every level."""

import math
import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import check, check_cell, random

import workbench as wb
from workbench.ir import philox
from workbench.runtime.arrays import to_module

FLOATS = np.float16, np.float32, np.float64
# From Random123's kat_vectors: the counter, the key and the result.
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]


def assert_bits(actual, expected, xp=np):
    for mine, right in zip(actual, expected, strict=True):
        assert type(mine) is xp.ndarray
        np.testing.assert_array_equal(to_module(mine, np), right, strict=True)


def sources(compilation):
    return [kernel.source for kernel in compilation.kernels]


@pytest.mark.parametrize("line", KNOWN_ANSWERS)
def test_known_answers(line, xp):
    words = [int(word, 16) for word in line.split()]
    assert list(philox.philox4x32(words[:4], words[4:6])) == words[6:]
    arrays = [xp.array([word], np.uint64) for word in words]
    assert [int(word[0]) for word in philox.philox4x32(arrays[:4], words[4:6])] == words[6:]


def test_an_array_is_the_stream_of_counters():
    first = [int(word, 16) for word in KNOWN_ANSWERS[0].split()[6:]]
    assert wb.compile(lambda: wb.random.bits(0, 4)).run().tolist() == first
    stream = [word for counter in range(3) for word in philox.philox4x32((counter, 0, 0, 0), (5, 7))]
    assert wb.random.bits(7 << 32 | 5, (2, 5)).ravel().tolist() == stream[:10]
    assert wb.random.uniform(7 << 32 | 5, 12).tolist() == [(word >> 8) / 2**24 for word in stream]


def test_counters_pass_32_bits():
    compilation = wb.compile(lambda: wb.random.bits(9, (2**20, 2**20))[-1, -4:] + 0, strict=True)
    assert compilation.run().tolist() == list(philox.philox4x32((2**32 - 1, 2**6 - 1, 0, 0), (9, 0)))


def every_draw(x, key):
    shape = x.shape
    return [
        *(wb.random.bits(key, shape, dtype, like=x) for dtype in (np.uint8, np.uint32, np.uint64)),
        *(draw(key, shape, dtype, like=x) for draw in (wb.random.uniform, wb.random.normal) for dtype in FLOATS),
        *(wb.random.uniform(key, shape, dtype, -0.3, 7.7, like=x) for dtype in FLOATS),
        wb.random.uniform(key, shape, np.float32, x, 9),
    ]


@pytest.mark.parametrize("shape", [(), (0, 3), (37, 5), (64, 128)])
def test_the_same_bits_at_every_level(shape, xp):
    x, key = random(shape), wb.random.key(-123456789012345)
    expected, compilation = every_draw(x, key), wb.compile(every_draw, xp.asarray(x), key, strict=True)
    assert_bits(every_draw(xp.asarray(x), key), expected, xp)
    assert_bits(compilation.run(), expected, xp)
    for step in compilation.steps:
        if step.after.level in ("graph", "stages"):
            assert_bits(step.after.run(), expected, xp)


@pytest.mark.parametrize("skip", [(), ("fold_constants", "simplify", "inline", "fuse", "vectorize", "unroll")])
def test_the_bits_follow_the_element_and_not_the_thread(skip):
    def moved(key):
        z, u = wb.random.normal(key, (24, 36)), wb.random.uniform(key, (24, 36), np.float16, 1, 2)
        return z.T[::-2, 1::3].copy(), z.max(0), z.min(1), np.pad(u, 3), u.reshape(-1)[5:] + u[3, 4]

    key = wb.random.key(1)
    assert_bits(wb.compile(moved, key, strict=True, skip=skip).run(), moved(key))


def test_a_draw_is_one_node_and_is_never_stored(xp):
    def noisy(x, key):
        z = wb.random.normal(key, x.shape, like=x)
        return (x + z) * z - z[::-1]

    compilation = check(noisy, random((32, 64)), wb.random.key(0), xp=xp)
    assert "z: f32[32, 64] = random_normal(key)" in str(compilation["trace"].after)
    assert "z[" not in str(compilation["to_stages"].after) and len(compilation.kernels) == 1
    assert list(compilation.inputs) == ["x"]


@pytest.mark.parametrize("dtype", FLOATS)
def test_distributions(dtype):
    n = 40_000
    u, z = (np.sort(draw(3, n, dtype)).astype(float) for draw in (wb.random.uniform, wb.random.normal))
    for probabilities in (u, (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2):
        assert np.abs(probabilities - np.arange(n) / n).max() < 1.95 / math.sqrt(n)  # Kolmogorov, at 0.1%


@pytest.mark.parametrize("word", [philox.UINT32, philox.UINT64])
def test_the_series_are_accurate_to_the_ends(word):
    ends = np.array([0, np.iinfo(word).max], word)
    bits = np.stack(
        [np.r_[np.repeat(ends, 2), wb.random.bits(1, 9999, word)], np.r_[ends, ends, wb.random.bits(2, 9999, word)]]
    )
    assert philox.unit_interval(np, ends).tolist() == [0, np.nextafter(np.dtype(f"f{word.itemsize}").type(1), 0)]
    u, v = philox.unit_interval(np, bits | philox.LAST_DIGIT[word])
    exact = np.sqrt(-2 * np.log(u.astype(float))) * np.sin(np.pi * (v.astype(float) - 0.5))
    np.testing.assert_allclose(philox.box_muller(np, u, v), exact, rtol=4 * np.finfo(u.dtype).eps)


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_stays_below_its_upper_end(dtype):
    one, most = dtype(1), np.finfo(dtype).max
    for low, high in (0, 1), (one, np.nextafter(one, dtype(2))), (1000, 1001), (-most, most), (-2, -1):
        u = wb.random.uniform(4, 20_000, dtype, low, high)
        assert u.dtype == dtype and low <= u.min() and u.max() < high


def test_keys_are_independent():
    key = wb.random.key(0)
    keys = [key, wb.random.key(1), *wb.random.split(key, 3), *(wb.random.fold_in(key, i) for i in (-1, 0, 1, 2))]
    assert len(set(keys)) == len(keys)
    correlations = np.corrcoef([wb.random.uniform(each, 10_000) for each in keys])
    assert np.abs(correlations - np.eye(len(keys))).max() < 0.045
    assert wb.random.split(0) == wb.random.split(key) == wb.random.split(np.int8(0), 3)[:2]
    assert pickle.loads(pickle.dumps(keys[2])) == eval(repr(keys[2])) == keys[2]


def two_draws(key, x):
    first, second = wb.random.split(key)
    noise = wb.random.uniform(key, x.shape) + wb.random.uniform(wb.random.fold_in(second, 5), x.shape)
    return np.where(wb.random.uniform(first, x.shape) < 0.5, x, noise)


def test_a_key_is_an_argument():
    x, keys = random(100), [wb.random.key(0xABCDEF012345), wb.random.key(1), 2]
    compilations = [wb.compile(two_draws, key, x, strict=True) for key in keys[:2]]
    assert sources(compilations[0]) == sources(compilations[1])
    assert str(0xABCDEF012345) not in sources(compilations[0])[0]
    assert_bits([compilations[0].run(keys[1], x)], [two_draws(keys[1], x)])
    assert_bits([compilations[0].run(x + 1)], [two_draws(keys[0], x + 1)])
    assert sources(wb.compile(two_draws, 2, x)) == sources(wb.compile(two_draws, 3, x))


def test_a_new_key_is_not_traced_again():
    fused, x = wb.fuse(two_draws, strict=True), random(100)
    for key in wb.random.split(8, 4):
        assert_bits([fused(key, x)], [two_draws(key, x)])
    assert wb.explain(fused).attrs["compilations"] == 1
    for seed in (1, 2):
        assert_bits([fused(seed, x)], [two_draws(seed, x)])


def test_what_a_function_does_with_its_key_is_repeated():
    zero = wb.random.key(0)

    def advances(state):
        state.key, sub = wb.random.split(state.key)
        return wb.random.bits(sub, 4)

    def returns(state):
        return wb.random.split(state.key)[0], wb.random.bits(state.key, 4)

    def compares(state):
        return wb.random.bits(state.key, 4) + (state.key == zero)

    for function in (advances, returns, compares):
        fused = wb.fuse(function)
        for seed in (0, 1, 0):
            plain, mine = (SimpleNamespace(key=wb.random.key(seed)) for _ in range(2))
            assert repr(fused(mine)) == repr(function(plain)) and mine.key == plain.key


def test_a_compilation_that_compares_its_key_does_so_on_every_run():
    zero = wb.random.key(0)
    compilation = wb.compile(lambda key: wb.random.bits(key, 4) + (key == zero), wb.random.key(0))
    assert_bits([compilation.run(wb.random.key(0))], [wb.random.bits(0, 4) + 1])
    assert_bits([compilation.run(wb.random.key(1))], [wb.random.bits(1, 4)])


def test_other_generators_are_still_drawn_from_on_every_call():
    fused = wb.fuse(lambda x: x + wb.random.uniform(0, 4) + np.random.rand())
    assert not np.array_equal(fused(np.zeros(4)), fused(np.zeros(4)))


def test_a_key_may_depend_on_data(xp):
    def seeded(x, n):
        first, second = wb.random.split(wb.random.fold_in(3, x.argmax()))
        return [wb.random.bits(key, 9, like=x) for key in (first, second, n, wb.random.key(n - 7))]

    check(seeded, random(50), np.array(-5, np.int32), xp=xp)


def test_inside_a_loop(xp):
    def walk(x, key):
        def step(i, x):
            first, second = wb.random.split(wb.random.fold_in(key, i))
            return (
                x + wb.random.bits(first, x.shape, like=x) + wb.random.bits(second, like=x) + wb.random.bits(i, like=x)
            )

        return wb.fori_loop(0, 5, step, x) + wb.random.bits(key, like=x)

    x, fused = random(40, np.uint32), wb.fuse(walk, strict=True)
    check(walk, x, wb.random.key(0), xp=xp)
    for key in wb.random.split(1):
        assert_bits([fused(xp.asarray(x), key)], [walk(x, key)], xp)


def test_a_loop_may_carry_its_key():
    def walk(x, key):
        def step(i, state):
            key, sub = wb.random.split(state[0])
            return key, state[1] + wb.random.bits(sub, x.shape)

        key, x = wb.fori_loop(0, 5, step, (key, x))
        return x + wb.random.bits(key, x.shape)

    x, fused = random(40, np.uint32), wb.fuse(walk, strict=True)
    for key in wb.random.split(1):
        assert_bits([fused(x, key)], [walk(x, key)])


def test_cells():
    setup = "x = rng.standard_normal((8, 16)); key = wb.random.key({})"
    cell = "key, sub = wb.random.split(key)\nmask = wb.random.uniform(sub, x.shape) > 0.1\ny = x * mask"
    runs = [check_cell(setup.format(seed), cell, strict=True) for seed in (0, 1)]
    assert sources(runs[0].compilation) == sources(runs[1].compilation)
    check_cell(setup.format(0), "k = wb.random.fold_in(key, x.argmax())\nprint(x.sum())\ny = wb.random.normal(k, 3)")


def test_a_key_that_a_graph_computed_outlives_it():
    derive, x = lambda x: wb.random.fold_in(1, x.argmax()), random(9)
    key = wb.fuse(derive)(x)
    assert key == derive(x)
    assert_bits([wb.fuse(lambda key: wb.random.bits(key, 4))(key)], [wb.random.bits(derive(x), 4)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: wb.random.uniform(1.5), "a float as a key"),
        (lambda x: wb.random.uniform((3, 3)), "a tuple as a key"),
        (lambda x: wb.random.normal(x), r"float32\[4\] as a key"),
        (lambda x: wb.random.key(2**64), "fits in 64 bits"),
        (lambda x: wb.random.fold_in(0, "a"), "a str as the data"),
        (lambda x: wb.random.split(0, -1), "into -1 keys"),
        (lambda x: wb.random.normal(0, (2, -1)), "not a shape"),
        (lambda x: wb.random.normal(0, x), "not a shape"),
        (lambda x: wb.random.normal(0, 3, int), "float16, float32, float64"),
        (lambda x: wb.random.bits(0, 3, float), "uint8"),
        (lambda x: wb.random.uniform(0, 3, np.float16, 0, 1e6), "0.0 and inf"),
        (lambda x: wb.random.uniform(0, 3, minval=2), "minval below maxval"),
        (lambda x: wb.random.uniform(0, 3, minval=x), r"broadcasts to \(3,\)"),
        (lambda x: wb.random.uniform(0, 3, maxval=1j), "not real"),
        (lambda x: wb.random.uniform(0, 3, like=np), "`like` is a"),
    ],
)
def test_bad_arguments(call, message):
    for function in (call, wb.fuse(call)):
        with pytest.raises(wb.FuseError, match=rf"(?s)line \d+: \(lambda x: wb.random.*\n.*{message}"):
            function(random(4))


def test_the_examples_of_the_page_run():
    page = (Path(__file__).parents[2] / "docs" / "random.md").read_text()
    namespace = {"__name__": "__main__"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), namespace)
    assert 0.85 < np.mean(namespace["y"] != 0) < 0.95
