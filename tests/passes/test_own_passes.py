"""Passes in the user's hands: at each level, in pipelines, at optimisation levels, under instruments, and failing."""

import random as stdlib_random
from dataclasses import replace

import numpy as np
import pytest
from fuzz.schedules import PROGRAMS, softmax
from support import assert_computes, check, random

import workbench as wb
from workbench.ir import Call, call, const, transform
from workbench.ir.stmt import Declare

X = random((5, 37))
PLACES = {"graph": "dce", "stages": "fuse", "loops": "unroll"}


def as_exp2(node):
    if isinstance(node, Call) and node.op == "exp":
        return call("exp2", call("multiply", node.args[0], const(np.log2(np.e), node.dtype)))
    return node


@wb.compiler_pass("graph", requires=["decompose"])
def exp2_in_graph(graph, context):
    """Use the cheaper exponential."""

    def rule(build, node):
        if node.op != "exp":
            return None
        context.remark(f"{node.name} uses exp2", node.origin)
        return build.pointwise(
            "exp2", build.pointwise("multiply", node.args[0], build.constant(np.log2(np.e), node.dtype))
        )

    return wb.ir.rewrite(graph, rule)


def on_formulas(level, rule):
    def my_pass(program):
        if level == "stages":
            return program.map_stages(lambda stage: stage.map(lambda value: transform(value, rule)))
        return program.map_kernels(
            lambda k: replace(k, body=wb.ir.map_exprs(k.body, lambda value: transform(value, rule)))
        )

    return wb.compiler_pass(level)(my_pass)


OWN = {"graph": exp2_in_graph, "stages": on_formulas("stages", as_exp2), "loops": on_formulas("loops", as_exp2)}


def stopped(level):
    return wb.compile(softmax, X, until=PLACES[level], target="sim")


@pytest.mark.parametrize("level", PLACES)
def test_a_pass_at_each_level_is_applied_taken_back_or_put_in_the_pipeline(level):
    c = stopped(level)
    step = c.apply(OWN[level])
    assert step.changed and "exp2" in step.diff() and c.steps[-1].name == OWN[level].name
    assert_computes(c.run(), softmax, X)
    extended = wb.compile(softmax, X, target="sim", pipeline=wb.pipeline().insert(OWN[level], after=PLACES[level]))
    assert "exp2f(" in c.kernels[0].source == extended.kernels[0].source
    c.undo()
    assert "exp2f(" not in c.kernels[0].source


def test_a_pass_has_its_docstring_and_its_remarks_and_survives_a_new_schedule():
    c = stopped("graph")
    step = c.apply(exp2_in_graph)
    assert step.doc == "Use the cheaper exponential." and step.remarks[0].endswith("e uses exp2")
    c.schedule = {"out": []}
    assert "exp2f(" in c.kernels[0].source and c.kernels[0].block == (1, 1, 1)


@pytest.mark.parametrize("level", PLACES)
def test_a_pass_reaches_into_nested_blocks(level):
    pipeline = wb.pipeline().insert(OWN[level], after=PLACES[level])
    c = wb.compile(lambda x: wb.fori_loop(0, 2, lambda i, y: np.exp(-y), x), X, pipeline=pipeline)
    assert any("exp2f(" in kernel.source for kernel in c.kernels)


def test_a_pass_of_level_0_always_runs_and_is_checked_like_any_other():
    always = wb.compiler_pass("graph", opt_level=0)(exp2_in_graph.function)
    c = wb.compile(softmax, X, opt_level=0, pipeline=wb.pipeline().insert(always, after="decompose"))
    assert c["exp2_in_graph"].changed and stopped("graph").apply(always).changed
    with pytest.raises(wb.FuseError, match="other inputs or outputs"):
        stopped("graph").apply(wb.compiler_pass("graph", opt_level=0)(lambda graph: replace(graph, outputs=())))


def at_exp(change):
    return lambda node: change(node) if isinstance(node, Call) and node.op == "exp" else node


def at_exp_node(change):
    def my_pass(graph):
        return wb.ir.rewrite(graph, lambda build, node: change(build, node) if node.op == "exp" else None)

    return wb.compiler_pass("graph")(my_pass)


def whole(level, change):
    def my_pass(program):
        return change(program)

    return wb.compiler_pass(level)(my_pass)


def refuse(program):
    raise wb.FuseError("Not today.")


def without(kind):
    def change(kernel):
        return replace(kernel, body=wb.ir.map_statements(kernel.body, lambda s: [] if isinstance(s, kind) else [s]))

    return lambda program: program.map_kernels(change)


STRAY = wb.ir.Var("stray", 0, np.dtype(np.float32))
FAULTS = {
    "raises": (lambda node: node.missing, r"AttributeError.*exp\("),
    "unknown op": (lambda node: call("expo", *node.args), "expo"),
    "too many operands": (lambda node: call("exp", *node.args, *node.args), r"exp"),
    "mixed dtypes": (lambda node: call("add", const(1, np.dtype(np.int8)), node), "add"),
    "unbound variable": (lambda node: STRAY, "stray"),
    "a number for a node": (lambda node: call("add", 1.0, node), "float"),
}
FAILING = {
    "graph: raises": (at_exp_node(lambda build, node: 1 / 0), r"ZeroDivisionError.*e: f32\[5, 37\] = exp\("),
    "graph: another dtype": (at_exp_node(lambda build, node: build.cast(node.args[0], np.dtype(float))), r"= exp\("),
    "graph: unknown op": (at_exp_node(lambda build, node: build.pointwise("expo", *node.args)), r"expo\("),
    "graph: too many operands": (at_exp_node(lambda build, node: build.pointwise("exp", *node.args * 2)), r"exp\("),
    "graph: out of order": (whole("graph", lambda g: replace(g, nodes=g.nodes[::-1])), "before it is defined"),
    "graph: no result": (whole("graph", lambda graph: None), "NoneType"),
    "graph: refuses": (whole("graph", refuse), "Not today"),
    "stages: no kernel": (whole("stages", lambda program: replace(program, groups=())), "out.*never computed"),
    "loops: no declaration": (whole("loops", without(Declare)), "outside its scope"),
    "loops: no kernel": (whole("loops", lambda program: replace(program, plan=())), "out.*never computed"),
    **{
        f"{level}: {name}": (on_formulas(level, at_exp(change)), reason)
        for level in ("stages", "loops")
        for name, (change, reason) in FAULTS.items()
        if (level, name) != ("loops", "unknown op")  # there it is a device function
    },
}


@pytest.mark.parametrize("fault", FAILING)
def test_a_failing_pass_is_named_with_the_node_and_the_steps_before_it_stay(fault):
    a_pass, reason = FAILING[fault]
    c = stopped(a_pass.level)
    before = [step.name for step in c.steps]
    with pytest.raises(wb.FuseError, match=f"The pass my_pass failed.*{reason}"):
        c.apply(a_pass)
    assert [step.name for step in c.steps] == before

    with pytest.raises(wb.FuseError, match="The pass my_pass failed") as failure:
        wb.compile(softmax, X, target="sim", pipeline=wb.pipeline().insert(a_pass, after=before[-1]))
    assert [step.name for step in failure.value.compilation.steps] == before
    assert str(failure.value.compilation.steps[-1].after) == str(c.steps[-1].after)


def test_a_pass_that_loses_the_schedule_is_the_one_that_is_blamed():
    c = wb.compile(softmax, X, until="schedule")
    with pytest.raises(wb.FuseError, match=r"my_pass failed.*schedule"):
        c.apply(whole("stages", lambda program: program.map_kernels(lambda kernel: replace(kernel, nest=None))))


def test_a_pass_in_the_wrong_place_is_refused():
    with pytest.raises(wb.FuseError, match="it needs decompose to run first"):
        wb.compile(softmax, X, until="trace").apply(exp2_in_graph)
    with pytest.raises(wb.FuseError, match=r"it takes stages.*step\(\)"):
        stopped("graph").apply(OWN["stages"])
    with pytest.raises(wb.FuseError, match="compiler_pass"):
        stopped("graph").apply(lambda graph: graph)
    with pytest.raises(wb.FuseError, match="in its turn"):
        stopped("graph").apply("to_stages")


def test_the_pipeline_is_listed_reordered_and_extended():
    default = wb.pipeline()
    assert all(name in repr(default) for name in default.names)
    changed = default.move("cse", before="simplify").insert("dce", after="decompose").without("unroll")
    assert [step.name for step in check(softmax, X, target="sim", pipeline=changed).steps] == ["trace", *changed.names]
    assert changed.names.count("dce") == 2 and wb.pipeline().names == default.names != changed.names


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda p: p.move("cse", before="remove_inplace"), "needs remove_inplace"),
        (lambda p: p.move("inline", after="schedule"), "has to run before schedule"),
        (lambda p: p.move("vectorize", after="emit"), "level source"),
        (lambda p: p.insert("decompose", after="dce"), "only once"),
        (lambda p: p.without("schedule"), "Lowering needs"),
        (lambda p: p.insert("dce"), "before=` or `after="),
        (lambda p: p.move("dce", after="cs"), "Did you mean 'cse'"),
        (lambda p: wb.compile(softmax, X, pipeline=p[:-1]), "end with emit"),
        (lambda p: wb.compile(softmax, X, pipeline=[]), "end with emit"),
    ],
)
def test_a_pipeline_that_breaks_a_prerequisite_is_refused(change, reason):
    with pytest.raises(wb.FuseError, match=reason):
        change(wb.pipeline())


def test_skipping_a_prerequisite_of_ones_own_pass_is_refused():
    pipeline = wb.pipeline().insert(wb.compiler_pass("graph", ["cse"])(lambda graph: graph), after="dce")
    with pytest.raises(wb.FuseError, match="needs cse"):
        wb.compile(softmax, X, pipeline=pipeline, skip=["cse"])


@pytest.mark.parametrize("level", range(4))
def test_an_optimisation_level_runs_the_passes_up_to_it(level):
    c = check(softmax, X, target="sim", opt_level=level, steps=False)
    assert [step.name for step in c.steps[1:]] == [each.name for each in wb.pipeline() if each.opt_level <= level]


@pytest.mark.parametrize("program", PROGRAMS)
def test_skipping_any_optional_passes_keeps_the_result(program):
    """tests/fuzz does the same for random programs, and through the kernels."""
    rng = stdlib_random.Random(program.__name__)
    args = PROGRAMS[program](9, 33, 24)
    for _ in range(3):
        skip = [each.name for each in wb.pipeline() if each.optional and rng.random() < 0.5]
        mine = [x.copy() for x in args]
        result = wb.compile(program, *args, skip=skip).nests.run(*mine)
        assert_computes((result, mine), lambda *theirs: (program(*theirs), list(theirs)), *args)


def test_instruments_see_each_pass_before_and_after_even_when_it_is_cached():
    class Log(list):
        def before(self, name, ir):
            self.append((name, str(ir)))

        def after(self, step):
            self.append((step.name, str(step.before)))

    for log in (Log(), Log()):
        c = wb.compile(softmax, X, instruments=[log])
        assert log[::2] == log[1::2] == [(step.name, str(step.before)) for step in c.steps[1:]]
    with pytest.raises(wb.FuseError, match="An instrument has"):
        wb.compile(softmax, X, instruments=[print])
