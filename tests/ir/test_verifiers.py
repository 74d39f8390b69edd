"""Each IR's verifier refuses what breaks its rules, and the pass that did it is named."""

from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from workbench.ir.basics import IllFormed
from workbench.ir.expr import Var
from workbench.ir.indices import Below
from workbench.ir.loops import Free
from workbench.ir.stmt import Barrier, Declare, If
from workbench.ir.traversal import map_statements
from workbench.passes.framework import Settings, compiler_pass, run_pass
from workbench.targets.cuda.target import Cuda


def after(name):
    compilation = wb.compile(lambda x: np.exp(x) / x.sum(1, keepdims=True), np.ones((4, 4096), np.float32))
    return compilation[name].after._ir


def test_graph():
    graph = after("trace")
    with pytest.raises(IllFormed, match="before it is defined"):
        replace(graph, nodes=graph.nodes[::-1]).verify()
    with pytest.raises(IllFormed, match="operands of its own shape"):
        replace(graph, nodes=(replace(graph.nodes[0], shape=(4,)),)).verify()
    with pytest.raises(IllFormed, match="not defined"):
        replace(graph, nodes=graph.nodes[:-1]).verify()


def test_stages():
    program = after("to_stages")
    with pytest.raises(IllFormed, match="before it is computed"):
        replace(program, groups=program.groups[::-1]).verify()
    first = program.groups[0]
    with pytest.raises(IllFormed, match="not one of its axes"):
        replace(program, groups=(replace(first, stages=(replace(first.stages[0], axes=(Var("i", 4),)),)),)).verify()


def test_loops():
    program = after("plan_memory")

    def with_statements(rule):
        return program.map_kernels(lambda launch: replace(launch, body=map_statements(launch.body, rule)))

    thread = program.launches[0].body[0].body[0].var
    with pytest.raises(IllFormed, match="outside its scope"):
        with_statements(lambda s: [] if isinstance(s, Declare) else [s]).verify()
    with pytest.raises(IllFormed, match="barrier that some threads may not reach"):
        with_statements(lambda s: [If(Below(thread, 1), (s,))] if isinstance(s, Barrier) else [s]).verify()
    allocate, launch = program.plan
    with pytest.raises(IllFormed, match="not allocated"):
        replace(program, plan=(allocate, Free(allocate.tensor), launch)).verify()


def test_a_pass_that_breaks_the_ir_is_named():
    @compiler_pass("graph")
    def careless(graph, context):
        return replace(graph, nodes=graph.nodes[1:])

    with pytest.raises(wb.FuseError, match=r"The pass careless failed.*divide.*before it is defined"):
        run_pass(careless, after("trace"), Settings(Cuda()))
