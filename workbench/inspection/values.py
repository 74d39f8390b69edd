"""The values inside a program, by name. Each is found by running the program as far as that value, and no further."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.driver.pipeline import lower_plainly
from workbench.driver.run import Part
from workbench.errors import FuseError, unknown
from workbench.ir.basics import Array, is_anonymous
from workbench.ir.graph import Graph, Output, needed_by
from workbench.ir.loops import Emitted, Free, Loops, tensors_of
from workbench.ir.node import Node
from workbench.ir.stages import Stages, Tensor
from workbench.passes.framework import IR
from workbench.runtime import progress
from workbench.runtime.arrays import copies, to_module


class NoSuchValue(FuseError, KeyError):
    __str__ = FuseError.__str__  # a KeyError's would put the message in quotes


class Values(Mapping[str, Array]):
    """NumPy arrays by name. Each look-up runs the program, on copies of the inputs, and nothing is kept."""

    def __init__(self, part: Part, ir: IR, args: tuple[Any, ...]) -> None:
        self._lowered, self._arrays = part.lowered, part.bind(args)
        if isinstance(ir, Loops):
            *_, last = lower_plainly(ir, part.lowered.settings)
            ir = last.after
        self._programs = _programs(ir)

    def __getitem__(self, name: str) -> Array:
        if name not in self._programs:
            raise NoSuchValue(self._why_not(name))
        runnable, xp = self._lowered.runnable(self._programs[name]())
        with progress.task(f"computing {name}"):
            (value,) = runnable(copies(self._arrays, self._lowered.program.graph.signature, xp))
        return np.asarray(to_module(value, np))

    def _why_not(self, name: object) -> str:
        if any(node.name == name for node in self._lowered.program.graph.nodes):
            return f'{name} is not stored at this step: a pass has merged or inlined it. Ask `c["trace"].after` for it.'
        return str(unknown("value", name, [each for each in self if not is_anonymous(each)] or self))

    def __contains__(self, name: object) -> bool:
        return name in self._programs

    def __iter__(self) -> Iterator[str]:
        return iter(self._programs)

    def __len__(self) -> int:
        return len(self._programs)

    def __repr__(self) -> str:
        return f"<Values of {', '.join(self)}>"


def _programs(ir: IR) -> dict[str, Callable[[], IR]]:
    """For each name, how to make the program that returns just that. An input is as it was passed."""
    if isinstance(ir, Graph):
        nodes = [n for n in ir.inputs + ir.nodes if n.op != "constant" and n.kind not in ("inplace", "multiple")]
        found: dict[str, Callable[[], IR]] = {node.name: partial(_graph_up_to, ir, node) for node in nodes}
        others = (out for out in ir.outputs if out.name not in found)
        return found | {out.name: partial(replace, ir, outputs=(out,), writes=()) for out in others}
    if isinstance(ir, Stages):
        tensors = dict.fromkeys([*ir.inputs, *(tensor for group in ir.groups for tensor in group.tensors)])
        return {tensor.name: partial(_stages_up_to, ir, tensor) for tensor in tensors}
    assert isinstance(ir, Emitted)
    tensors = dict.fromkeys([*ir.loops.inputs, *(tensor for step in ir.loops.plan for tensor in tensors_of(step))])
    return {tensor.name: partial(_plan_up_to, ir, tensor) for tensor in tensors}


def _graph_up_to(graph: Graph, node: Node) -> Graph:
    before = graph.nodes[: graph.nodes.index(node) + 1] if node.op != "input" else ()
    needed = needed_by([node, *set(graph.effects).intersection(before)])
    return Graph(graph.inputs, tuple(each for each in before if each in needed), (Output(node.name, node, node.order),))


def _stages_up_to(stages: Stages, tensor: Tensor) -> Stages:
    writers = [i for i, group in enumerate(stages.groups, 1) if tensor in group.tensors and not tensor.input]
    return Stages(stages.inputs, stages.groups[: max(writers, default=0)], (tensor,))


def _plan_up_to(emitted: Emitted, tensor: Tensor) -> Emitted:
    steps = enumerate(emitted.loops.plan, 1)
    users = [i for i, step in steps if tensor in tensors_of(step) and not (isinstance(step, Free) or tensor.input)]
    loops = replace(emitted.loops, plan=emitted.loops.plan[: max(users, default=0)], outputs=(tensor,))
    return Emitted(loops, {launch: emitted.sources[launch] for launch in loops.launches})
