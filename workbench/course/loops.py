"""The checkers of lessons 5 and 6: fusion, bytes and loops."""

import itertools
from typing import Any

import numpy as np

import workbench as wb
from workbench import ir
from workbench.course.exercises import Exercise, at_most, checker, require, require_same
from workbench.driver.traffic import bytes_moved
from workbench.ir.basics import Array
from workbench.ir.interpret_stages import evaluate
from workbench.ir.nest import Nest
from workbench.ir.text import Printer


def stages_of(c: wb.Compilation) -> ir.Stages:
    stages = c.nests.ir
    assert isinstance(stages, ir.Stages)
    return stages


def _nest(c: wb.Compilation) -> Nest:
    (kernel,) = stages_of(c).kernels
    assert kernel.nest
    return kernel.nest


@checker("5a", "residual", (256, 1024), (256, 1024), (1024,))
def _count_bytes(ex: Exercise, answer: dict[str, int]) -> str:
    x, y, bias = ex.args
    truth = {"unfused": 9 * x.nbytes + bias.nbytes, "fused": 2 * x.nbytes + y.nbytes + bias.nbytes}
    for variant, count in truth.items():
        said = answer[variant]
        gap = f"{abs(said - count) / x.nbytes:.3g} times the size of x too {'many' if said > count else 'few'}"
        require(said == count, f"You say {said:,} bytes {variant}, which is {gap}.")
    return f"Fusion moves {truth['unfused'] / truth['fused']:.1f} times fewer bytes."


@checker("5b", "mirror", (4096,))
def _one_kernel(ex: Exercise, answer: Any) -> str:
    c = ex.compile(schedule=answer)
    at_most("Bytes moved", bytes_moved(stages_of(c)), 2 * ex.args[0].nbytes)
    require_same(c.run(), ex.program(*ex.args))
    return "One kernel reads x and writes y. It pays for that by computing h twice."


@checker("5c", "centre", (8, 4096), dtype="float16")
def _hold_less(ex: Exercise, answer: Any) -> str:
    c = ex.compile(schedule=answer, skip="recompute,vectorize")
    loops = c["to_loops"].after.ir
    assert isinstance(loops, ir.Loops)
    require(c.kernels[0].block == (128, 1, 1), f"Keep the 128 threads of a block. You have {c.kernels[0].block}.")
    held = at_most("Bytes that a thread holds", loops.launches[0].declared_bytes("local"), 72)
    return f"{held} {at_most('Bytes read', int(c.profile().bytes_read.sum()), ex.args[0].nbytes)}"


@checker("6a", "double", (8, 8))
def _tile_order(ex: Exercise, answer: Any) -> str:
    nest = _nest(ex.compile(schedule={"y": answer}))
    grids = np.indices([loop.var.extent for loop in nest.loops]).reshape(len(nest.loops), -1)
    axes = sorted(nest.bindings, key=lambda axis: axis.name)
    values: dict[Any, Array] = {loop.var: grid for loop, grid in zip(nest.loops, grids, strict=True)}
    visited = np.transpose(np.broadcast_arrays(*evaluate([nest.bindings[a] for a in axes], values, {}))).tolist()
    wanted = ([4 * a + i, 4 * b + j] for a, b, i, j in itertools.product(range(2), range(2), range(4), range(4)))
    for turn, (got, element) in enumerate(zip(visited, wanted, strict=False)):
        require(got == element, f"Iteration {turn} visits y{got}, and should visit y{element}.")
    return "Four tiles, each finished before the next begins."


@checker("6b", "lookup", (8,), (8,))
def _aim(ex: Exercise, answer: Any) -> str:
    (stage,) = stages_of(ex.compile()).stages
    (i,), (a, b) = stage.axes, sorted(stage.operands, key=lambda tensor: tensor.name)
    got = answer(stage.body[0], i)
    later, mirrored = ir.linear([(i, 1)], 1), ir.linear([(i, -1)], 6)
    wanted = ir.call("add", ir.call("multiply", a[later,], b[i,]), a[mirrored,])
    require(got is wanted, f"You get {Printer().expr(got)}, and should get {Printer().expr(wanted)}.")
    return "Both reads of a have moved, and that of b has not."


@checker("6c", "double", (30, 100))
def _no_guard(ex: Exercise, answer: Any) -> str:
    c = ex.compile(schedule={"y": answer})
    threads = int(np.prod(c.kernels[0].block))
    require(threads >= 200, f"A block has {threads} threads, and should have at least 200.")
    source = c.kernels[0].source.partition("__global__")[2]
    at_most("Guards in the kernel", source.count("if ("), 0)
    at_most("Divisions in the kernel", source.count(" / ") + source.count(" % "), 0)
    return "No guard and no division."
