"""`wb.fori_loop` and `wb.cond`. The plain run, which is Python's own loop or branch, gives the expected values."""

import collections
import random as python_random
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, check, check_cell, cloned, plainly, random, run_both

import workbench as wb
from workbench.driver.pipeline import OPTIONAL

X, ROWS = random(6), random((5, 6), seed=1)


def blocks_of(compilation):
    return [node for node in compilation["trace"].after.ir.nodes if node.bodies]


def interpreted(function, *args):
    """As `check`, on the traced graph alone: quick enough for tables."""
    after, mine = cloned(args), cloned(args)
    compilation = wb.compile(function, *mine, until="trace", strict=True)
    compilation["trace"].after.ir.verify()
    assert_same((compilation["trace"].after.run(*mine), mine), (plainly(function, *after), after))
    return compilation


def falls_back(function, *args, reason):
    with pytest.raises(wb.FuseError, match=f"(?s)breaks at line.*{reason}"):
        wb.compile(function, *args, strict=True)
    after, mine = cloned(args), cloned(args)
    assert_same((wb.fuse(function)(*mine), mine), (plainly(function, *after), after))


# Plain arrays


def test_a_plain_loop_is_pythons_and_returns_copies():
    x, seen = np.ones(3), []

    def body(i, state):
        seen.append(i)
        state["x"] += i
        state["n"] += 1
        return state

    state = {"x": x, "n": 0}
    result = wb.fori_loop(2, np.int8(5), body, state)
    assert [(type(i), i) for i in seen] == [(int, 2), (int, 3), (int, 4)]
    assert x.tolist() == result["x"].tolist() == [10, 10, 10] and not np.shares_memory(x, result["x"])
    assert (result["n"], state["n"]) == (3, 0)


def test_a_plain_branch_is_pythons_and_returns_copies():
    x = np.arange(6).reshape(2, 3)
    assert wb.cond(x.sum() < 0, lambda a: 1 / 0, lambda a: a + 1, x).tolist() == [[1, 2, 3], [4, 5, 6]]
    result = wb.cond(True, lambda a: a.T, lambda a: 1 / 0, x)
    assert result.tolist() == x.T.tolist() and result.flags.c_contiguous and not np.shares_memory(x, result)


@pytest.mark.parametrize("wrap", [lambda f: f, wb.fuse])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: wb.cond(x > 0, np.sin, np.cos, x), r"shape \(6,\)"),
        (lambda x: wb.cond(x[0] > 0, x + 1, np.cos, x), "`true_fun` is not a function"),
        (lambda x: wb.fori_loop(0, 2.5, lambda i, s: s, x), "`upper` is not an integer"),
        (lambda x: wb.fori_loop(0, 2, x, lambda i, s: s), "`body_fun` is not a function"),
    ],
)
def test_a_wrong_call_names_its_line(wrap, function, message):
    with pytest.raises(wb.FuseError, match=rf"(?s)line \d+: .*wb\..*{message}"):
        wrap(function)(X)


# Loops


def test_the_body_is_compiled_once_whatever_the_trip_count(xp):
    def sources(n):
        compilation = check(lambda x: wb.fori_loop(0, n, lambda i, s: np.tanh(s) * 0.5 + i, x), X, xp=xp)
        return [
            kernel.source.replace(f"i < {n};", "i < n;") for kernel in compilation.kernels
        ]  # the CPU's has the loop

    assert sources(1) == sources(2) == sources(300)


def running_sum(x, rows):
    def body(i, total):
        total = total + rows[i]
        rows[i] = total
        return total

    return wb.fori_loop(0, len(rows), body, x)


def writes_through_views(x, rows):
    half, alias = rows.astype(np.float16), rows[1:].T

    def body(i, s):
        s[::2] *= np.float32(1.5)
        s[1:] += s[:-1]
        alias[i] -= s[0, :4]
        rows[0, 1:] = alias[1:, 0]
        return s

    return wb.fori_loop(0, 3, body, half), half


def writes_to_the_first_state_only(x, rows):
    def body(i, s):
        s += 1
        return s * 0.5

    return wb.fori_loop(0, 5, body, x)


def swaps_buffers(x, rows):
    def body(i, state):
        old, new = state
        new[1:-1] = (old[2:] + old[:-2]) / 2 + i
        return new, old

    return wb.fori_loop(0, 7, body, (x, rows[0]))


def rotates_three_buffers(x, rows):
    def body(i, state):
        older, old, new = state
        np.subtract(old, older, out=new)
        return old, new, older

    return wb.fori_loop(1, 9, body, (x, rows[0], np.zeros_like(x)))


def nests(x, rows):
    def outer(i, s):
        def inner(j, t):
            rows[i, j] += t[j]
            return wb.cond((i + j) % 2 == 0, lambda: t * 0.5, lambda: t + rows[i])

        return wb.fori_loop(0, 4, inner, s) - 1

    return wb.fori_loop(0, 3, outer, x)


def branches_and_writes(x, rows):
    def shrink(a):
        a[::2] *= 0.5
        return a, a.sum()

    def grow(a):
        rows.T[0] += 1
        return a + x, x[0]

    return [wb.cond(sign * x.sum() > 0, shrink, grow, rows) for sign in (1, -1)]


IN_KERNELS = [running_sum, writes_through_views, writes_to_the_first_state_only, swaps_buffers, nests]


@pytest.mark.parametrize("function", [*IN_KERNELS, branches_and_writes])
def test_writes_in_blocks_reach_the_callers_arrays(function, xp):
    assert blocks_of(check(function, X, ROWS, xp=xp))


@pytest.mark.parametrize("function", [running_sum, branches_and_writes])
def test_the_optional_passes_can_be_skipped(function):
    check(function, X, ROWS, skip=sorted(OPTIONAL))


def test_inputs_that_overlap_see_each_others_writes(xp):
    def function(a, b):
        def body(i, s):
            s += b
            wb.cond(b.sum() > 0, lambda: b.__imul__(-0.5), lambda: a + b)
            return s

        return wb.fori_loop(0, 3, body, a), wb.fori_loop(0, 3, lambda i, s: np.add(s, b, out=s), a)

    check(function, X[1:], X[:-1], xp=xp)


def test_a_cast_in_place_rounds_the_result_and_not_the_operand():
    def function(a, b):
        return wb.fori_loop(0, 1, lambda i, s: wb.cond(b[0] > 0, lambda: s.__imul__(b), lambda: s), a[::-1])

    a = np.full(2, 2.0**-10, np.float16)
    wb.fuse(function, strict=True)(a, np.full(2, 1e5, np.float32))
    assert a.tolist() == [np.float16(97.65625)] * 2


Pair = collections.namedtuple("Pair", "a b")


def hands_a_written_array_on(x, rows):
    def body(i, state):
        a, b = state
        a += 1
        return b, a * 2

    return wb.fori_loop(0, 9, body, (x, rows[0]))


def starts_with_one_array_twice(x, rows):
    def body(i, state):
        state[0][...] += 1
        return state[0], state[1] * 2

    return wb.fori_loop(0, 4, body, (x, x))


def starts_from_an_array_that_it_writes(x, rows):
    def body(i, s):
        rows[0] += 1
        return s + x

    return wb.fori_loop(0, 4, body, rows[0])


def an_inner_loop_starts_from_what_it_writes(x, rows):
    def inner(j, t):
        x[...] += 1
        return t * 2

    def outer(i, s):
        rows[i] = wb.fori_loop(0, 3, inner, s)
        return s

    return wb.fori_loop(0, 2, outer, x)


LOOPS = [
    rotates_three_buffers,
    hands_a_written_array_on,
    starts_with_one_array_twice,
    starts_from_an_array_that_it_writes,
    an_inner_loop_starts_from_what_it_writes,
    lambda x, rows: wb.fori_loop(0, 6, lambda i, s: s + x[i], 0.0),
    lambda x, rows: wb.fori_loop(0, 5, lambda i, s: s + rows[i].sum(), np.float64(0)),
    lambda x, rows: wb.fori_loop(0, 5, lambda i, s: s + rows, x.astype(np.int8)),
    lambda x, rows: wb.fori_loop(0, 4, lambda i, s: (s + 1).reshape(-1).reshape(s.shape), rows.T),
    lambda x, rows: wb.fori_loop(0, 4, lambda i, s: s * 2, rows.T),
    lambda x, rows: wb.fori_loop(0, 4, lambda i, s: (s * 2)[::-1], x),
    lambda x, rows: wb.fori_loop(0, 9, lambda i, s: (s[1], s[0] + s[1]), (x, x)),
    lambda x, rows: wb.fori_loop(0, 9, lambda i, s: (s[1], s[0]), (x, rows[0])),
    lambda x, rows: wb.fori_loop(0, 3, lambda i, s: (rows[i], x), (x, x)),
    lambda x, rows: wb.fori_loop(0, 3, lambda i, s: (s[0] + 1,) * 2, (x, x)),
    lambda x, rows: wb.fori_loop(0, 40, lambda i, s: (s[1], s[0] + s[1]), (0, 1)),
    lambda x, rows: wb.fori_loop(0, 4, lambda i, s: (s[0] + 0.25, s[1] * s[0], s[2] + i), (0, x, 0)),
    lambda x, rows: wb.fori_loop(0, 3, lambda i, s: (s[0], s[1].reshape(s[0], -1).ravel() + 1), (2, x)),
    lambda x, rows: wb.fori_loop(-3, 2, lambda i, s: Pair(s.a + rows[i], [None, "on", s.a]), Pair(x, [None, "on", x])),
    lambda x, rows: wb.fori_loop(0, 3, lambda i, s: [s[0] + 1] if s else [x], None),
    lambda x, rows: wb.fori_loop(0, 3, lambda i, s: s * np.array([1, 2, 3, 4, 5, 6], np.int8), x),
    lambda x, rows: wb.fori_loop(0, 5, lambda i, s: rows[i].fill(i), None),
    lambda x, rows: x * wb.fori_loop(0, 5, lambda i, s: s + i, 0),
    lambda x, rows: wb.fori_loop(0, 3, lambda i, s: s + wb.random.uniform(wb.random.fold_in(7, i), 6), x),
]


@pytest.mark.parametrize("function", LOOPS)
def test_any_state_becomes_one_block(function):
    assert len(blocks_of(interpreted(function, X, ROWS))) == 1


@pytest.mark.parametrize("trips", [-1, 0, 1, 2, 3])
def test_few_trips(trips):
    def body(i, state):
        total, old, new = state
        new[...] = old + 1
        return total + old[i], new, old

    interpreted(lambda x, rows: wb.fori_loop(0, trips, body, (0.0, x, rows[0])), X, ROWS)


def test_a_key_can_be_carried():
    def body(i, state):
        key, drawn = wb.random.split(state[0])
        return key, state[1] + wb.random.uniform(drawn, 6)

    def function(key, x):
        return wb.fori_loop(0, 4, body, (key, x))[1]

    fused = wb.fuse(function, strict=True)
    for key in map(wb.random.key, (1, 2)):
        assert_same(fused(key, X), function(key, X))


# The index


def collected(expression, dtype, start=0, stop=5):
    """A loop that keeps the value of an expression of `x` and `i` in each iteration, and its type."""
    compute = eval(f"lambda x, i: {expression}", {"np": np})

    def function(x):
        first = compute(x, start)
        out = np.zeros((stop - start, *np.asarray(first).shape), np.asarray(first).dtype)

        def body(i, last):
            out[i - start] = value = compute(x, i)
            return value

        return wb.fori_loop(start, stop, body, first), out

    return function, random(6, dtype)


WEAK = """
    x * i; i - x; x / (i + 1); x * (i * 0.5); x + (i > 2); x ** i; x * (i * 1j); x < i; x == i * 100; x // (i + 1)
    np.where(x > 1, x, i); np.where(i % 2, x, 0); np.maximum(x, i); np.clip(x, 1, i); x.sum() * i; x[i]; x[-1 - i]
    x[None, i]; x.take(i); x[[i, 0]]; np.full(3, i); np.full_like(x, i); np.array([i, 1.5]); np.asarray(i, x.dtype)
    np.add(x, i, dtype=float); np.float32(2) * i; np.ldexp(x, i)
"""
PYTHONS = """
    i + 1; 3 - i; i * i; i / 2; i // 2; 7 // (i + 5); i % 3; i % -3; -i; +i; abs(i); ~i; i ** 2; 0.9 ** i; 2 ** (i + 4)
    (i + 4) ** 0.5; i << 2; i >> 1; i & 5; i | 2; i ^ 3; i < 0.5; (i > 0) & (i < 3); (i > 0) + (i > 1); -(i > 0)
    i * 0.5 // 1; i * 1.5 % 2; (1 + i * 1j) / 2; abs(i * 1j); np.sin(i); np.add(i, 1); np.less(i, 2)
    divmod(i, 3)[1]; (-1) ** (i + 99); i + isinstance(i, int) + hasattr(i, 'shape')
"""


def table(text):
    return [each.strip() for each in re.split("[;\n]", text) if each.strip()]


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float16, np.float32])
def test_the_index_promotes_as_a_python_integer(dtype):
    for expression in table(WEAK):
        assert blocks_of(interpreted(*collected(expression, dtype))), expression


def test_arithmetic_on_the_index_is_pythons():
    for expression in table(PYTHONS):
        assert blocks_of(interpreted(*collected(expression, np.float32, -4, 5))), expression


@pytest.mark.parametrize("expression", ["np.roll(x, i)", "x * [1, 2, 3, 4, 5][i]"])
def test_other_uses_of_the_index_leave_the_loop_to_python(expression):
    falls_back(*collected(expression, np.float32), reason="fori_loop is left to Python")


def test_an_index_that_is_in_range_is_not_checked():
    graph = interpreted(running_sum, X, ROWS)["trace"].after.ir
    assert len(graph.outputs) == 1


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (lambda i, s: s + s[i], IndexError),
        (lambda i, s: s + wb.cond(s[0] > 99, lambda: s[0], lambda: s[i]), IndexError),
        (lambda i, s: s * (1 // (i - 3)), ZeroDivisionError),
        (lambda i, s: s + i * 20, OverflowError),
        (lambda i, s: s + s[:4], ValueError),
    ],
)
def test_errors_are_those_of_the_plain_loop(body, error):
    with pytest.raises(error):
        wb.fuse(lambda x: wb.fori_loop(0, 9, body, x))(np.zeros(6, np.int8))


def test_a_python_integer_never_wraps():
    def function(x):
        return x * wb.fori_loop(1, 30, lambda i, s: s * i, 1)

    assert_same(wb.fuse(function, target="sim")(X), function(X))


# Branches


BRANCHES = [
    lambda p, x: wb.cond(p, np.sin, np.cos, x),
    lambda p, x: wb.cond(p[None], lambda: x, lambda: x[::-1]),
    lambda p, x: wb.cond(p * 0.5, lambda a: a.T, lambda a: a.reshape(6, 5), x),
    lambda p, x: x * wb.cond(p, lambda: x[0] * 0.5, lambda: x[1] + 2.0),
    lambda p, x: x.reshape(wb.cond(p, lambda: (3, x[0]), lambda: (3, x[1]))[0], -1),
    lambda p, x: wb.cond(p, lambda: (1, None, np.int8(2), [x, x]), lambda: (2, None, np.int8(3), [x, -x])),
    lambda p, x: wb.cond(p, lambda: x.fill(1), lambda: None),
    lambda p, x: wb.cond(p, lambda d: [d.pop("a") + 1], lambda d: [d["a"]], {"a": x}),
    lambda p, x: wb.cond(p, lambda: x[p * 99 - 99], lambda: x[p * 99]),  # an error only if the other were taken
    lambda p, x: wb.cond(p, lambda: wb.fori_loop(0, 3, lambda i, s: s + x[i], x), lambda: x),
]


@pytest.mark.parametrize("function", BRANCHES)
def test_a_branch_is_one_block(function):
    for taken in (True, False):
        assert len(blocks_of(interpreted(function, np.array(taken), ROWS))) == 1


def test_later_calls_take_either_branch_and_follow_a_changing_scalar():
    def function(x, scale):
        t, y = wb.fori_loop(0, 3, lambda i, s: (s[0] + scale, s[1] * s[0]), (scale, x))
        return t, wb.cond(x.sum() > 0, lambda: y * scale, lambda: y - scale)

    fused = wb.fuse(function, strict=True)
    for x, scale in [(X, 2.0), (-X, 2.0), (X, 3.0), (-X, 4.0)]:
        assert_same(fused(x, scale), function(x, scale))


# What is left to Python


def writes_an_array_that_numpy_made(x):
    def body(i, s):
        fresh = np.array([1, 2, 3, 4, 5, 6], np.float32)
        fresh += s
        return fresh * 0.5

    return wb.fori_loop(0, 3, body, x)


def carries_a_view_of_what_it_writes(x):
    def body(i, s):
        x[...] += s
        return x[::-1]

    return wb.fori_loop(0, 9, body, x[::-1])


def swallows_everything(x):
    def body(i, s):
        try:
            return s + float(s[0] > 0 and s[1])
        except BaseException:
            return s

    return wb.fori_loop(0, 3, body, x)


def draws(generator):
    def function(x):
        source = generator(0)
        return wb.fori_loop(0, 3, lambda i, s: s + source.uniform(0, 1), x)

    return function


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: wb.fori_loop(0, 9, lambda i, s: np.concatenate([s, x]), x), r"would be .*\[\d+\] or .*\[\d+\]"),
        (writes_an_array_that_numpy_made, "NumPy made"),
        (lambda x: wb.cond(x[0] > 0, lambda: x, lambda: x[1:]), r"one way gives .*\[6\], and the other .*\[5\]"),
        (lambda x: wb.cond(x[0] > 0, lambda: (x,), lambda: [x]), "a tuple of 1, and the other a list"),
        (lambda x: wb.cond(x[0] == x[0], lambda: x.fill(2), lambda: x[9]), "IndexError"),
    ],
)
def test_what_cannot_be_a_block_is_a_graph_break_with_the_right_answer(function, reason):
    falls_back(function, X, reason=reason)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: wb.fori_loop(0, 3, lambda i, s: s + 1 if s[0] > 1 else s * 9, x),
        lambda x: wb.fori_loop(0, (x > 0).sum(), lambda i, s: s + i, x),
        lambda x: wb.fori_loop(0, 3, lambda i, s: wb.fori_loop(0, i, lambda j, t: t + j, s), x),
        lambda x: wb.fori_loop(0, 3, lambda i, s: (s[0], s[0](s[1])), (abs, x))[1],
        lambda x: wb.fori_loop(0, 5, lambda i, s: s + x[: i + 1].sum(), x),
        lambda x: x * wb.cond(x[0] > 0, lambda: x[0], lambda: 0.5),
        carries_a_view_of_what_it_writes,
        swallows_everything,
    ],
)
def test_bodies_and_bounds_may_be_what_pythons_own_may(function):
    interpreted(function, X)


@pytest.mark.parametrize("generator", [np.random.default_rng, python_random.Random])
def test_a_body_draws_on_every_trip(generator):
    assert_same(wb.fuse(draws(generator), target="sim")(X), draws(generator)(X))


def test_a_body_has_its_effects_on_every_trip():
    def function(x, seen):
        return wb.fori_loop(0, 3, lambda i, s: seen.append(s * 2) or s + 1, x)

    plain, fused = [], []
    assert_same([wb.fuse(function, target="sim")(X, fused), fused], [function(X, plain), plain])


# Cells

SETUP = "x = rng.standard_normal(6).astype(np.float32); rows = rng.standard_normal((5, 6)); first = rows[0]"


def test_blocks_in_a_cell():
    cell = """
        start = x * 2
        def body(i, state):
            count, s = state
            first[i] += s[i]
            return count + 1, wb.cond(s.sum() > 0, lambda: s - 1, lambda: s + rows[0].astype(np.float32))
        count, y = wb.fori_loop(0, 5, body, (0, start))
        z = y * count
    """
    check_cell(SETUP, cell, strict=True)
    assert type(run_both(SETUP, cell)[1]["count"]) is int


def test_a_cell_reports_a_loop_that_is_left_to_python():
    run = check_cell(SETUP, "y = wb.fori_loop(0, 3, lambda i, s: s + rng.standard_normal(6), x)\nz = rng.random(2)")
    assert [(split.line, "left to Python" in split.reason) for split in run.breaks] == [(1, True)]


def test_a_name_that_a_body_rebinds_is_never_stale():
    cell = """
        last = x
        def body(i, s):
            global last
            last = s + 1
            return last
        y = wb.fori_loop(0, 3, body, x)
    """
    plain, fused, _ = run_both(SETUP, cell)
    assert_same([fused["y"], fused["last"]], [plain["y"], plain["last"]])


def test_the_examples_of_the_page_run(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "blocks.md").read_text()
    (tmp_path / "examples.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    namespace = runpy.run_path(tmp_path / "examples.py")
    assert_same(namespace["y"], namespace["relax"].__wrapped__(namespace["x"]))
