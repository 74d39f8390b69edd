"""The checkers of lessons 1 to 4: tracing, mutation, rewrites and floating point."""

from typing import Any

import numpy as np

import workbench as wb
from workbench import ir
from workbench.course.exercises import Exercise, at_most, checker, described, require, require_same
from workbench.ir.basics import Array, type_text
from workbench.passes.registry import Pipeline


def _f32(*values: float) -> Array:
    return np.array(values, np.float32)


def _traced(function: Any, *args: Array) -> wb.Compilation:
    return wb.compile(function, *args, until="trace", target="sim", strict=True)


def _graph(compilation: wb.Compilation) -> ir.Graph:
    graph = compilation.steps[-1].after.ir
    assert isinstance(graph, ir.Graph)
    return graph


@checker("1a")
def _types(ex: Exercise, answer: dict[str, str]) -> str:
    h, n = np.ones((4, 1), np.float16), np.ones(3, np.int32)
    values = {"h * 2.5": h * 2.5, "h + n": h + n, "n / 2": n / 2, "(h > n).sum(0)": (h > n).sum(0)}
    for text, value in values.items():
        said, truth = answer.get(text, "nothing"), type_text(value.dtype, value.shape)
        part = "dtype" if said.partition("[")[0] != truth.partition("[")[0] else "shape"
        is_right = said.replace(" ", "") == truth.replace(" ", "")
        require(is_right, f"For {text} you say {said}. NumPy gives another {part}.")
    return "All four are what NumPy gives."


@checker("1b", "limit", (1000,))
def _no_graph_break(ex: Exercise, answer: Any) -> str:
    for x in _f32(4, -2, 1), _f32(0.5, -0.25, 0), _f32(0, 0, 0):
        require_same(_traced(answer, x)["trace"].after.run(x), ex.program(x), described("x", [x]))
    return "One graph, and the same results for large, small and zero inputs."


@checker("1c", "ramp", (1000,))
def _stay_narrow(ex: Exercise, answer: Any) -> str:
    (x,) = ex.args
    wide = [node for node in _graph(_traced(answer, x)).nodes if node.dtype == np.float64 and node.shape]
    at_most("Arrays of float64 in the graph", len(wide), 0)
    require_same(answer(x), ex.program(x).astype(np.float32))
    return "No float64 is left, so the result takes half the bytes."


@checker("2a", "scramble", (5,))
def _pure(ex: Exercise, answer: Any) -> str:
    for x in _f32(1, 10, 100, 1000, 10000), _f32(3, 1, 4):
        at_most("In-place ops in the graph", len(_graph(_traced(answer, x)).effects), 0)
        expected = x.copy()
        ex.program(expected)
        require_same(answer(x), expected, described("x", [x]))
    return "The same values, and nothing is written."


@checker("2b")
def _cast_the_result(ex: Exercise, answer: Any) -> str:
    for pair in (1.5, 3.0), (2**-10, 1e5), (3e4, 1e-8):
        h, f = np.array(pair[:1], np.float16), _f32(pair[1])
        expected, given = h.copy(), f"h = {pair[0]:g} and f = {pair[1]:g}"
        expected *= f
        require_same(answer(h, f), expected, given, tolerance=1e-7)
        require(h[0] == np.float16(pair[0]), f"With {given}, your function changed h.")
    return "It agrees with `h *= f`, also where f alone does not fit in float16."


@checker("3a")
def _log1p(ex: Exercise, answer: Any) -> str:
    x = _f32(1e-10, 0.5, 3)
    cases = {"log(1 + x)": lambda x: np.log(1 + x), "log(x * x + 1)": lambda x: np.log(x * x + 1)}
    for text, program in {**cases, "log(2 + x)": lambda x: np.log(2 + x)}.items():
        c = _traced(program, x)
        after = c.apply(answer).after.run(x)
        require_same(after, program(x), f"{text} at {described('x', [x])}")
        require(text not in cases or after[0] > 0, f"After your rule, {text} at x = 1e-10 is still 0.")
    return "It fires in either order, keeps tiny values, and leaves log(2 + x) alone."


@checker("3b")
def _commuting_cse(ex: Exercise, answer: Any) -> str:
    a, b = _f32(1, 2), _f32(5, 3)
    cases = {
        "(a + b) * (b + a)": (lambda a, b: (a + b) * (b + a), 2),
        "(a - b) * (b - a)": (lambda a, b: (a - b) * (b - a), 3),
        "(a + 1) * (a + 2)": (lambda a, b: (a + 1) * (a + 2), 3),
        "exp(a * b) + exp(b * a)": (lambda a, b: np.exp(a * b) + np.exp(b * a), 3),
    }
    for text, (program, ops) in cases.items():
        c = wb.compile(program, a, b, until="remove_inplace", target="sim")
        require_same(c.apply(answer).after.run(a, b), program(a, b), f"{text} at {described('a b', [a, b])}")
        c.apply("dce")
        at_most(f"Ops left in {text}", sum(node.op != "constant" for node in _graph(c).nodes), ops)
    return "It merges what commutes, and nothing else."


@checker("3c")
def _clone_sharing(ex: Exercise, answer: Any) -> str:
    graph = _graph(_traced(lambda x: np.tanh(np.exp(x) * np.sin(x)), _f32(1, 2)))
    root, (x,) = graph.outputs[0].value, graph.inputs
    pending, reached = [answer(root, x)], []
    while pending:
        reached.append(pending.pop())
        pending += reached[-1].args
    for node in reached:
        require(node not in graph.nodes, f"The copy shares `{node}` with the original.")
        require(node.op != "input" or node is x, "The copy reads a new input, and should read x itself.")
    require(ir.structurally_equal(reached[0], root), "The copy computes something else.")
    return "Every op is new, and the input is shared."


def suspects() -> Pipeline:
    """Three rules, of which one is wrong."""
    rules = [
        wb.rule(lambda x, p, q: x * p + x * q, lambda x, p, q: x * (p + q), name="ash"),
        wb.rule(lambda x: np.sqrt(x * x), lambda x: x, name="beech"),
        wb.rule(lambda x: x / 7, lambda x: x * (1 / 7), name="cedar"),
    ]
    pipeline = wb.pipeline()
    for rule in rules:
        pipeline = pipeline.insert(rule, before="dce")
    return pipeline


@checker("4a", "loudness", (1000,), pipeline=suspects)
def _blame(ex: Exercise, answer: str) -> str:
    c = ex.compile(until="dce")
    before, after = (side.run() for side in (c[answer].before, c[answer].after))
    gap = float(np.abs(after - before).max())
    require(gap > 1e-3, f"{answer} moves no element by more than {max(gap, 1e-6):.0e}, which rounding explains.")
    return f"{answer} moves an element by {gap:.1f}."


@checker("4b")
def _counterexamples(ex: Exercise, answer: dict[str, float]) -> str:
    rules = {
        "x + 0 -> x": lambda x: (x + 0, x),
        "x * 0 -> 0": lambda x: (x * 0, np.float32(0)),
        "(x + 1) - 1 -> x": lambda x: ((x + 1) - 1, x),
    }
    for text, sides in rules.items():
        old, new = sides(np.float32(answer[text]))
        differ = old.tobytes() != new.tobytes() and not (np.isnan(old) and np.isnan(new))
        require(differ, f"For {text} at x = {answer[text]}, both sides are {new}.")
    return "Each rule changes a result, so none may be applied unasked."


@checker("4c")
def _merge(ex: Exercise, answer: Any) -> str:
    def state(x: Array) -> tuple[int, float, float]:
        return len(x), float(x.mean()), float(x.var() * len(x))

    for left, right in ([1, 3], [1, 3]), ([0, 2], [10, 12]), ([1, 2, 3], [10]), ([1e9, 1e9 + 2], [1e9 + 7]):
        a, b = np.array(left, float), np.array(right, float)
        pairs = zip(("count", "mean", "M2"), answer(state(a), state(b)), state(np.concatenate([a, b])), strict=True)
        for part, got, wanted in pairs:
            is_close = abs(got - wanted) <= 1e-6 * max(abs(wanted), 1) ** (part != "mean")
            numbers = f"For the numbers {left} and {right}"
            require(is_close, f"{numbers}, your {part} is {got:.10g}, and should be {wanted:.10g}.")
    return "It is right for unequal halves, and far from zero."
