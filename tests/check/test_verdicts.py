"""Bugs are blamed on their pass, and rounding is never called a bug."""

import functools
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from fuzz.programs import Reckless
from support import audit_of, lowered, plainly, random

import workbench as wb
from benchmarks.workloads import WORKLOADS
from workbench.ir.expr import const, substitute, walk
from workbench.ir.traversal import map_exprs

X = random((6, 50))


def interpreted(c):
    """The verdict on each step that NumPy can run, which needs no compiler."""
    audit = audit_of(c)
    steps = [record for record in lowered(c).records if record.after.level in ("graph", "stages")]
    return {record.name: verdict for record, _, verdict in audit._judged(steps)}


def verdict_on(rule, function, *args):
    c = wb.compile(function, *args, until="trace", target="sim")
    assert c.apply(rule).changed
    return interpreted(c)[rule.name]


def softmax(x):
    e = np.exp(x * 2 - (x * 2).max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def in_a_loop(x):
    return wb.fori_loop(0, 3, lambda i, s: s * 2 + x, x)


def in_place(x):
    x[1:] += x[:-1] * 2


QUARTERS = np.arange(-8, 8, dtype=np.float32) / 4
BUGS = {
    "gross": (lambda x: x * 2, lambda x: x * x, softmax, X),
    "in the sixth digit": (lambda x: x * 2, lambda x: x * 2.000002, softmax, X),
    "in doubles": (lambda x: x * 2, lambda x: x * (2 + 1e-13), softmax, X.astype(float)),
    "in float16's last digit": (lambda x: x * 2, lambda x: x + x + x * 2**-9, softmax, X.astype("f2")),
    "a truncated series": (np.tanh, lambda x: x - x * x * x / 3, lambda x: np.tanh(x / 20) + 1, X),
    "through float16": (lambda x: x * 2, lambda x: (x + x).astype("f2").astype(x.dtype), softmax, X),
    "only for negatives": (lambda x: np.sqrt(x * x), lambda x: +x, lambda x: np.sqrt(x * x), X),
    "only for NaN": (np.maximum, np.fmax, lambda x: np.maximum(x, 0.5), np.array([1, np.nan, 0], "f4")),
    "only on ties": (lambda x, y: x > y, lambda x, y: x >= y, lambda x: x * 2 > 1, QUARTERS),
    "the last of equals": (np.argmax, lambda x: x.size - 1 - np.argmin(-x[::-1]), np.argmax, np.ones(9, "f4")),
    "by one in 2**60": (lambda x: x // 2, lambda x: (x + 1) >> 1, lambda x: x // 2, np.arange(4) + 2**61),
    "an overflow": (
        lambda x: x / (1 + x),
        lambda x: x * x / (x + x * x),
        lambda x: x / (1 + x),
        np.full(3, 1e30, "f4"),
    ),
    "a conjugate": (lambda z: z * z, lambda z: z * z.conj(), lambda z: z * z, random(9, "c8")),
    "in a loop": (lambda x: x * 2, lambda x: x * 2.00001, in_a_loop, X),
    "in a write": (lambda x: x * 2, lambda x: x * 2.00001, in_place, X),
    "under noise": (
        lambda x: x * 2,
        lambda x: x * 2.00001,
        lambda x: x * 2 + wb.random.normal(wb.random.key(1), x.shape, np.float32),
        X,
    ),
}


@pytest.mark.parametrize("case", BUGS.values(), ids=BUGS)
def test_a_wrong_rule_is_wrong(case):
    pattern, replacement, function, x = case
    assert verdict_on(wb.rule(pattern, replacement, name="planted"), function, x).word == "wrong"


REASSOCIATE = wb.rule(
    lambda a, b, c: (a + b) + c, lambda a, b, c: a + (b + c), "reassociate", lambda a, b, c: c.ndim == 1
)


def cancelling(dtype, big):
    a = random((20, 50), dtype) * big
    return a, -a, random(50, dtype, 1)


LEGAL = {
    "a sum": lambda a, b, c: (a + b) + c,
    "a comparison": lambda a, b, c: (a + b) + c > 0,
    "a choice": lambda a, b, c: np.where((a + b) + c == 0, 100, c),
    "argmax": lambda a, b, c: ((a + b) + c).argmax(1),
    "a gather": lambda a, b, c: c[((a + b) + c).argmin(1)],
    "a count": lambda a, b, c: np.count_nonzero((a + b) + c),
    "a quotient": lambda a, b, c: c / ((a + b) + c),
    "a branch": lambda a, b, c: wb.cond((((a + b) + c) == 0).any(), lambda: c + 1, lambda: c - 1),
    "a sort": lambda a, b, c: np.argsort((a + b) + c),
}


@pytest.mark.parametrize("function", LEGAL.values(), ids=LEGAL)
@pytest.mark.parametrize(("dtype", "big"), [("f2", 4e3), ("f4", 1e8), ("f4", 1e30), ("f8", 1e17)])
def test_reassociation_under_cancellation_is_rounding(function, dtype, big):
    assert verdict_on(REASSOCIATE, function, *cancelling(dtype, big)).word == "rounding"


@pytest.mark.parametrize(
    "case",
    [
        (lambda x: x / 3, lambda x: x * (1 / 3), lambda x: np.exp(x / 3 * 20)),
        (lambda x: x / 3, lambda x: x * (1 / 3), lambda x: x / 3 * 3 == x),
        (lambda x: x * 0.1 * 0.7, lambda x: x * 0.07, lambda x: x * 0.1 * 0.7 - x * 0.07),
        (lambda x: np.exp(x) * np.exp(x), lambda x: np.exp(x + x), lambda x: np.exp(x) * np.exp(x)),
        (lambda x: np.log(np.exp(x)), lambda x: +x, lambda x: np.log(np.exp(x * 60))),
        (lambda x: (x * 3).sum(), lambda x: x.sum() * 3, lambda x: ((x - x.mean()) * 3).sum()),
    ],
)
def test_an_identity_of_real_numbers_is_rounding(case):
    pattern, replacement, function = case
    assert verdict_on(wb.rule(pattern, replacement), function, X).word == "rounding"


def test_the_element_that_differs_is_named():
    def scale(x):
        y = np.abs(x) * 2
        return y  # noqa: RET504

    x = np.ones((3, 4), np.float32)
    x[1, 2] = -3
    verdict = verdict_on(wb.rule(np.abs, np.positive), scale, x)
    assert verdict.difference.startswith("y[1, 2] is -6.0, and NumPy gives 6.0; 1 of 12 elements differ")
    assert "y = np.abs(x) * 2" in verdict.difference


def nudged(expr):
    two = const(2, np.dtype("f4"))
    return substitute(expr, {two: const(2.0001, two.dtype)}) if two in walk(expr) else expr


@wb.compiler_pass("stages")
def bad_stages(program):
    return program.map_stages(lambda stage: stage.map(nudged))


@wb.compiler_pass("loops")
def bad_loops(program):
    return program.map_kernels(lambda launch: replace(launch, body=map_exprs(launch.body, nudged)))


@pytest.mark.parametrize(("a_pass", "after"), [(bad_stages, "inline"), (bad_loops, "unroll")])
def test_a_wrong_pass_below_the_graph_is_blamed(a_pass, after):
    c = wb.compile(lambda x: np.exp(x * 2), X, pipeline=wb.pipeline().insert(a_pass, after=after), target="sim")
    finding = audit_of(c).check()
    assert (finding.verdict.word, finding.step) == ("wrong", a_pass.name)


def test_a_kernel_may_find_equal_what_numpy_does_not():
    def tests(x):
        total = (x / x.sum(axis=1, keepdims=True)).sum(axis=1)
        return total == 1, 1 / (total - 1), x.sum(axis=1).argmax()

    rows = np.random.default_rng(0).permuted(np.tile(np.abs(X.ravel()), (200, 1)), axis=1)
    c = wb.compile(tests, rows, target="sim")
    assert (c.run()[0] & ~plainly(tests, rows)[0]).any()
    assert audit_of(c).check().verdict.word == "rounding"


def test_a_long_serial_sum_of_equal_terms_is_rounding():
    c = wb.compile(np.sum, np.full(100_000, 0.1, np.float32), target="sim")
    c.schedule = {next(iter(c.schedule)): []}
    assert abs(c.run() - 10_000) > 1
    assert audit_of(c).check().verdict.word == "rounding"


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_no_workload_is_called_wrong(workload):
    c = wb.compile(functools.partial(workload.body, np), *workload.odd_inputs())
    assert audit_of(c).check().verdict.word != "wrong"


def test_no_random_program_is_called_wrong():
    words = set()
    for seed in range(30):
        program = Reckless(Random(seed)).program()
        function, inputs = program.instantiate()
        for x in (x for x in inputs if isinstance(x, np.ndarray) and x.dtype.kind in "fc"):
            x[...] = plainly(np.multiply, x, 1.1)  # quarters would never round
        c = wb.compile(function, *inputs, until="schedule", target="sim")
        words |= {verdict.word for verdict in interpreted(c).values()}
        assert "wrong" not in words, program
    assert words == {"exact", "rounding"}


def root_of_gap(x):
    y = x * 1.1
    return np.sqrt(y - y.min())


@pytest.mark.parametrize("fast_math", [False, True])
def test_a_nan_for_a_number_is_wrong_in_a_kernel_even_if_rounding_made_it(fast_math):
    c = wb.compile(root_of_gap, np.arange(7.0, 107.0), until="trace", target="sim", fast_math=fast_math)
    audit = audit_of(c)
    result = root_of_gap(np.arange(7.0, 107.0))
    result[0] = 1e-8  # the root of half an ulp of 7.7, which a fused multiply-add leaves with either sign
    assert audit.of_kernels([result]).word == "rounding"
    result[0] = np.nan
    verdict = audit.of_kernels([result])
    assert verdict.word == "wrong" and "[0] is nan, and NumPy gives 0.0; 1 of 100" in verdict.difference


def test_a_nan_for_a_number_is_wrong_in_a_rewrite_even_if_rounding_made_it():
    rule, x = wb.rule(lambda x: x / 3, lambda x: x * (1 / 3)), np.float32([5, 4])
    third = x[0] / 3  # the rule gives one ulp more
    assert verdict_on(rule, lambda x: third - x / 3, x).word == "rounding"
    assert verdict_on(rule, lambda x: np.sqrt(third - x / 3), x).word == "wrong"
