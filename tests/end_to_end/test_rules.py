"""wb.rule: what matches, what is declined, and the errors."""

import re
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest
from fuzz.judge import outcome
from fuzz.programs import Writer
from support import assert_same, cloned, plainly, precisely, random

import workbench as wb

X, Y, Z = (random((4, 8), seed=seed) for seed in range(3))
DOUBLE = wb.rule(lambda x: x * 2, lambda x: x + x, name="double")
FACTOR = wb.rule(lambda k, a, b: k * a + k * b, lambda k, a, b: k * (a + b), name="factor")
LOG_EXP = wb.rule(lambda x: np.log(np.exp(x)), lambda x: x, name="cancel")


def applied(rule, function, *args, until="trace", kernels=False):
    """Apply a rule that holds. The results, and what is left in the arguments, must be NumPy's."""
    after = cloned(args)
    expected = plainly(function, *after)
    precise = precisely(function, *args, then=lambda *both: both)
    compilation = wb.compile(function, *args, until=until, strict=True)
    step = compilation.apply(rule)
    for program in [step.after, compilation if kernels else compilation.finish()["to_stages"].after]:
        mine = cloned(args)
        assert_same(program.run(*mine), expected, precise=precise[0])
        assert_same(mine, after, precise=precise[1])
    return step


def firings(step):
    return sum(" rewrites " in remark for remark in step.remarks)


@pytest.mark.parametrize("until", ["trace", "cast_inplace", "remove_inplace", "decompose", "simplify", "dce"])
def test_at_every_graph_step(until):
    def f(x):
        y = np.tanh(2 * x)
        return y * 2 - x * 3

    step = applied(DOUBLE, f, X, until=until, kernels=True)
    first = f.__code__.co_firstlineno
    assert [remark.split(" rewrites")[0] for remark in step.remarks] == [f"line {first + i}: double" for i in (1, 2)]
    assert "add(x, x)" in str(step.after) and "add(y, y)" in str(step.after) and "2.0" not in str(step.after)
    assert step.name == "double" and step.changed


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f8", "c8"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 1, 3, 1, 2)])
def test_at_every_type(dtype, shape):
    assert firings(applied(DOUBLE, lambda x: x * 2, random(shape, dtype))) == 1


# The pattern, the replacement, a program of (x: f32[4, 8], y: f32[4, 8], i: i8[8]), and how often the rule fires.
CASES = {
    "another constant": (lambda x: x * 2, lambda x: x + x, lambda x, y, i: x * 2.5 + y * y, 0),
    "the sign of zero": (lambda x: x + -0.0, lambda x: x, lambda x, y, i: (x + 0.0) * (y + -0.0), 1),
    "not commutative": (lambda x: x - 1, lambda x: x + -1, lambda x, y, i: (1 - x) * (y - 1), 1),
    "mirrored": (lambda x: x < 0, np.signbit, lambda x, y, i: (0 > x) ^ (0 < y), 1),  # noqa: SIM300
    "a ufunc": (np.square, lambda x: x * x, lambda x, y, i: x**2 + i**2, 2),
    "a scalar's power": (lambda x: x**2, lambda x: x * x, lambda x, y, i: x.sum() ** 2, 1),
    "twice": (lambda x: x * x, np.square, lambda x, y, i: x * x + x * y, 1),
    "twice, before cse": (lambda x: x - x, lambda x: 0, lambda x, y, i: np.exp(x[1:]) - np.exp(x[1:]), 1),
    "twice, but other": (lambda x: x - x, lambda x: 0, lambda x, y, i: np.exp(x[1:]) - np.exp(x[:-1]), 0),
    "a shared step": (lambda x: (t := -x) * t, np.square, lambda x, y, i: -x * -x + -x * -y, 1),
    "scalars": (lambda a, b: a / b, lambda a, b: a * np.reciprocal(b), lambda x, y, i: x / 3 + 2 / y + x / y.max(), 3),
    "a cast": (lambda x: x.astype("f8").astype("f4"), lambda x: x, lambda x, y, i: x.astype("f8").astype("f4"), 1),
    "another cast": (
        lambda x: x.astype("f8").astype("f4"),
        lambda x: x,
        lambda x, y, i: x.astype("f2").astype("f4"),
        0,
    ),
    "integers": (lambda n: n % 4, lambda n: n & 3, lambda x, y, i: x * (i % 4), 1),
    "where": (lambda x: np.where(x > 0, x, 0), lambda x: np.fmax(x, 0), lambda x, y, i: np.where(y > 0, y, 0), 1),
    "all axes": (lambda x: (-x).sum(), lambda x: -x.sum(), lambda x, y, i: (-x).sum() + (-y[0]).sum(), 2),
    "one axis": (lambda x: (-x).max(-1), lambda x: -x.min(-1), lambda x, y, i: ((-x).max(1), (-x).max(0)), 1),
    "argmax": (lambda x: (-x).argmax(), lambda x: x.argmin(), lambda x, y, i: (-x).argmax() + (-y[0]).argmax(), 2),
    "views": (lambda x: x.T.T, lambda x: x, lambda x, y, i: x.T.T + y.T.T.T.T, 3),
    "slices": (lambda x: np.exp(x)[1:], lambda x: np.exp(x[1:]), lambda x, y, i: np.exp(x)[1:] + np.exp(y)[:3], 1),
    "matmul": (lambda a, b: (a @ b).T, lambda a, b: b.T @ a.T, lambda x, y, i: (x[:3] @ y.T).T.sum(0), 1),
    "one shape": (
        lambda x, w: -x.reshape(2, 16) * w,
        lambda x, w: x.reshape(2, 16) * -w,
        lambda x, y, i: -x.reshape(2, 16) * y[:2, :1],
        1,
    ),
    "a new array": (lambda x: x * 0, lambda x: np.zeros(x.shape, x.dtype), lambda x, y, i: (abs(x) * 0, i * 0), 2),
    "a fixed point": (lambda a, b: -(a + b), lambda a, b: -a + -b, lambda x, y, i: -(x + y + (x + 1) + y), 4),
}


@pytest.mark.parametrize("case", CASES)
def test_matching(case):
    pattern, replacement, program, count = CASES[case]
    step = applied(wb.rule(pattern, replacement), program, X, Y, random(8, np.int8))
    assert firings(step) == count and step.changed == bool(count)


def test_variables_are_bound_after_casts_and_before_broadcasts():
    small = np.full(8, 100, np.int8)  # their sum overflows
    step = applied(FACTOR, lambda x, a, b: a * x + x * b, X, small, small.copy(), kernels=True)
    assert firings(step) == 1 and "f32[8] = add(" in str(step.after)


@pytest.mark.parametrize("until", ["trace", "cse"])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_composite_ops(until, dtype):
    rule = wb.rule(lambda x: (-x).mean(0), lambda x: -x.mean(0))
    assert firings(applied(rule, lambda x: (-x).mean(0), X.astype(dtype), until=until)) == 1


def test_a_replacement_may_write_to_its_own_arrays():
    def in_steps(x):
        total = x.copy()
        total += x
        return total

    assert firings(applied(wb.rule(lambda x: x * 2, in_steps), lambda x: x * 2, X, until="dce")) == 1


def test_a_condition_sees_the_operands():
    seen = []

    def is_row(a, b):
        seen.append((a.shape, a.dtype, a.value, b.ndim, b.size, b.value))
        return b.ndim == 1

    rule = wb.rule(lambda a, b: a / b, lambda a, b: a * np.reciprocal(b), when=is_row)
    assert firings(applied(rule, lambda x, y: (x / y[0], x / y, x / 3), X, Y)) == 1
    assert seen == [((4, 8), np.float32, None, *b) for b in [(1, 8, None), (2, 32, None), (0, 1, 3)]]


def test_a_condition_chooses_among_commuted_matches():
    rule = wb.rule(lambda x, c: x * c, lambda x, c: -x, when=lambda x, c: c.value == -1)
    assert firings(applied(rule, lambda x: (-1 * x, x * -1, x * -2), X)) == 2


def writes_an_operand(x, y):
    t = np.exp(x)
    x[0] = 1
    return np.log(t)


def writes_an_alias(x, y):
    t = np.exp(x)
    y += 1
    return np.log(t)


def writes_a_step(x, y):
    t = np.exp(x)
    t[1:] *= 2
    return np.log(t)


def writes_the_result(x, y):
    t = np.log(np.exp(x))
    t += 1
    return t


def writes_the_operand_later(x, y):
    t = np.log(np.exp(x))
    y[...] = 0
    return t


@pytest.mark.parametrize(
    ("function", "remark"),
    [
        (writes_an_operand, "x is written to in the middle"),
        (writes_an_alias, "x is written to in the middle"),
        (writes_a_step, "t is written to in the middle"),
        (writes_the_result, "share memory, and t is written to later"),
        (writes_the_operand_later, "share memory, and x is written to later"),
    ],
)
def test_writes_are_respected(function, remark):
    x = X.copy()
    step = applied(LOG_EXP, function, x, x[2:])
    assert not step.changed and len(step.remarks) == 1
    assert re.match(rf"line \d+: cancel declines .*{remark}", step.remarks[0])
    assert firings(applied(LOG_EXP, function, x, x[2:], until="remove_inplace")) == (function is not writes_a_step)


def test_other_writes_are_no_obstacle():
    def f(x, y):
        x += 1
        t = np.exp(x)
        y += 1
        return np.log(t)

    assert firings(applied(LOG_EXP, f, X, Y)) == 1


def test_equal_expressions_differ_across_a_write():
    def f(x):
        before = np.exp(x)
        x += 1
        return before - np.exp(x)

    assert not applied(wb.rule(lambda x: x - x, lambda x: 0), f, X).changed


def test_a_new_array_keeps_its_memory_and_its_order():
    def f(x):
        zeros, twice = x * 0, x.T * 2
        zeros[0] = 1
        twice.T.reshape(-1)[::3] = 5  # a view, since `twice` is in Fortran's order
        return zeros, twice

    for rule in (DOUBLE, wb.rule(lambda x: x * 0, lambda x: 0)):
        assert firings(applied(rule, f, abs(X), kernels=True)) == 1  # a negative number would give -0.0


@pytest.mark.parametrize("until", ["trace", "remove_inplace"])
def test_a_view_that_is_written_through_stays_one(until):
    def f(x):
        x[1:] += 1

    step = applied(wb.rule(lambda x: x[1:], lambda x: np.roll(x, -1, 0)[:-1].copy()), f, X, until=until)
    assert any("declines" in remark for remark in step.remarks)


def test_results_stay_arrays_of_their_own():
    compilation = wb.compile(lambda x: (np.log(np.exp(x)), np.log(np.exp(x))), X, until="trace")
    assert firings(compilation.apply(LOG_EXP)) == 2
    first, second = compilation.run(X)
    assert np.array_equal(first, X) and not np.shares_memory(first, X) and not np.shares_memory(first, second)


# Each is replaced by itself, which moves its reads to its last operation, or by what has other memory.
MOVES = [
    *((f, f) for f in [lambda a, b: a - b.max(0, keepdims=True), lambda a, b, c: a + b + c, lambda a, b, c: a - b + c]),
    *((f, f) for f in [lambda a, b, c: np.where(a > 0, b, c), lambda a, b: np.maximum(a, b), lambda a, b: a.T + b]),
    (lambda a: a.copy("K"), lambda a: a),
    (lambda a: a.T, lambda a: a.T.copy()),
    (lambda a: a[1:], lambda a: a.copy()[1:]),
    (lambda a: abs(a), lambda a: abs(a.T).T),
]


def fired_on_a_random_program(seed, rules):
    program = Writer(Random(seed)).program()
    function, inputs = program.instantiate()
    compilation = wb.compile(function, *inputs, until=("trace", "remove_inplace")[seed % 4 == 0], strict=True)
    expected = outcome(program, compilation.steps[-1].after.run)
    fired = sum(firings(compilation.apply(rule)) for rule in rules)
    runs = [compilation.steps[-1].after.run]
    while compilation.steps[-1].name != "remove_inplace" and seed % 4:
        runs.append(compilation.step().after.run)
    for run in runs:
        for got, want in zip(outcome(program, run), expected, strict=True):
            assert_same(got, want, f"seed {seed}\n{program}")
    return fired


def test_random_programs_keep_their_results():
    coin = Random(0)
    rules = [wb.rule(*pair, when=lambda *operands: coin.random() < 0.8) for pair in MOVES]
    assert sum(fired_on_a_random_program(seed, rules) for seed in range(25)) > 20


def test_inside_blocks_but_not_across_them():
    def f(x, y):
        t = wb.fori_loop(0, 3, lambda i, s: np.exp(np.log(np.exp(s)) / 4), x)
        return np.log(t) + wb.cond(x.sum() > 0, lambda a: np.log(np.exp(a)), np.negative, y)

    assert firings(applied(LOG_EXP, f, X, Y, kernels=True)) == 2
    with pytest.raises(wb.FuseError, match="holds a loop or a branch"):
        wb.rule(lambda x: wb.fori_loop(0, 3, lambda i, s: s * 2, x), lambda x: x * 8)


def test_a_block_that_writes_is_a_write():
    def f(x):
        def body(i, s):
            x[0] += s
            return s

        t = np.exp(x)
        wb.fori_loop(0, 2, body, x[1] + 1)
        return np.log(t)

    assert "x is written to in the middle" in applied(LOG_EXP, f, X).remarks[0]


def test_a_replacement_may_hold_a_block():
    rule = wb.rule(lambda x: x * 8, lambda x: wb.fori_loop(0, 3, lambda i, s: s + s, x))
    assert firings(applied(rule, lambda x: (x * 8).T * 8, X, until="dce", kernels=True)) == 2


def test_in_a_pipeline():
    fused = wb.fuse(lambda x: np.log(np.exp(x)), pipeline=wb.pipeline().insert(LOG_EXP, after="trace"))
    assert fused(np.float32([1000])) == 1000  # which would overflow on the way


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (lambda x: x * 2, lambda x: x * 2),
        (lambda a, b: a + b, lambda a, b: b + a),
        (lambda a, b: a * b, lambda a, b: -a * -b),
        (lambda x: np.exp(x), lambda x: np.exp(x / 2) * np.exp(x / 2)),
    ],
)
def test_a_rule_that_never_stops_is_named(pattern, replacement):
    compilation = wb.compile(lambda x: np.exp(x * 2 + x), X, until="trace")
    with pytest.raises(wb.FuseError, match=r"The rule 'runaway' never stops firing.* line \d+: compilation.apply"):
        compilation.apply(wb.rule(pattern, replacement, name="runaway"))
    assert len(compilation.steps) == 1


def test_a_rule_may_fire_all_the_way_down_a_long_sum():
    spread = wb.rule(lambda a, b: -(a + b), lambda a, b: -a + -b)
    compilation = wb.compile(lambda x: -sum([x] * 600, x), X, until="trace")
    assert firings(compilation.apply(spread)) == 600


def test_work_grows_linearly():
    def calls(length):
        def chain(x):
            for _ in [None] * (length // 2):
                x = np.sin(x * 2)
            return x

        compilation, count = wb.compile(chain, X, until="trace"), iter(range(10**9))
        sys.setprofile(lambda *event: next(count))
        try:
            step = compilation.apply(DOUBLE)
        finally:
            sys.setprofile(None)
        assert firings(step) == length // 2
        return next(count)

    assert calls(2000) < 4.2 * calls(500)


def increments(x):
    x += 1
    return x


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (lambda x: x * 2, lambda x, y: x, r"replacement must take the pattern's parameters: \(x\)"),
        (np.add, np.negative, "replacement must take"),
        (lambda x: x * 2, 2, "replacement is a int"),
        (X, abs, "pattern is a ndarray"),
        (lambda: np.zeros(3), lambda: 0, "no parameters"),
        (lambda x, y: x * 2, np.add, "does not compute with y"),
        (lambda x: x, abs, "only returns a parameter"),
        (lambda x: x * 2 if x.sum() > 0 else x, abs, "branches on the value of an array"),
        (lambda x: x[x > 0], abs, "a size that depends on data"),
        (lambda x: np.unique(x), abs, "unique needs the value"),
        (lambda x: x.sum() * Y, abs, "not one of its parameters"),
        (lambda x: (x + 1, x), abs, "returns a tuple"),
        (lambda x: x.summ(), abs, "AttributeError"),
        (increments, abs, "read-only"),
    ],
)
def test_bad_definitions(pattern, replacement, message):
    with pytest.raises(wb.FuseError, match=rf"The rule 'bad' is wrong, at line \d+: wb.rule.*\n.*{message}"):
        wb.rule(pattern, replacement, name="bad")


@pytest.mark.parametrize(
    ("replacement", "when", "message"),
    [
        (lambda x: x.astype(float), None, r"gives f64\[4, 8\] where the pattern gives f32\[4, 8\]"),
        (lambda x: x.sum(0), None, r"gives f32\[8\] where"),
        (lambda x: 1j, None, r"gives c64\[4, 8\] where"),
        (lambda x: x * 2 if x.max() else x, None, "branches on the value of an array"),
        (lambda x: None, None, "returns a NoneType"),
        (lambda x: x + x, lambda x: x.value > 0, "condition raises TypeError"),
    ],
)
def test_bad_replacements(replacement, when, message):
    compilation = wb.compile(lambda x: x * 2, X, until="trace")
    with pytest.raises(
        wb.FuseError, match=rf"The rule 'bad' .*\n.*{message}.*\nIt matched with x: f32\[4, 8\], at line"
    ):
        compilation.apply(wb.rule(lambda x: x * 2, replacement, name="bad", when=when))
    assert len(compilation.steps) == 1


def test_a_pattern_that_fits_no_type_says_so():
    step = applied(wb.rule(lambda x: x.reshape(5, 7), abs), lambda x: x + 1, X)
    assert not step.changed and "cannot reshape" in step.remarks[0]


def test_the_examples_of_the_page_run(capsys):
    page = (Path(__file__).parents[2] / "docs" / "rules.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "__main__"})
    printed = capsys.readouterr().out
    assert all(promised in printed for promised in re.findall(r"^print.*# (.*)", page, re.MULTILINE))
