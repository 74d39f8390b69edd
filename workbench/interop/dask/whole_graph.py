"""Trace a function on arrays that are too large to be here: stand-ins with their shapes, and no memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench.driver.program import Check, Program
from workbench.errors import FuseError
from workbench.frontend.regions.whole import trace_whole_call
from workbench.ir.basics import Array
from workbench.ir.graph import Builder, Graph, Output, needed_by
from workbench.ir.node import Node
from workbench.ir.sizes import is_symbolic
from workbench.passes.framework import Settings, run_pass
from workbench.passes.graph.cast_inplace import cast_inplace
from workbench.passes.graph.remove_inplace import remove_inplace
from workbench.targets.cpu.target import Cpu


class Refusal(FuseError):
    def __init__(self, name: str, reason: str, way_out: str) -> None:
        super().__init__(name, reason, way_out)

    def __str__(self) -> str:
        return "{} cannot run chunk by chunk on Dask arrays: {}.\n{}.".format(*self.args)


@dataclass(frozen=True)
class WholeGraph:
    """A graph with no writes. Its outputs are the function's results, and then a mask of each check's failures."""

    graph: Graph
    inputs: Sequence[Array]
    checks: Sequence[Check]
    present: Callable[[list[Any]], Any]


def trace_whole(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], name: str) -> WholeGraph:
    call = trace_whole_call(function, args, kwargs)
    if cut := call.region.cut:
        if "read-only" in cut.reason:
            raise Refusal(name, f"it writes to its argument, at line {cut.origin.line}", "Return a new array instead")
        if cut.error:  # NumPy would raise it for the whole arrays
            raise cut.error
        way_out = "Move that step out of it, or use `dask.array.map_blocks` if it is meant for each chunk on its own"
        raise Refusal(name, f"it needs real values, at line {cut.origin.line}: {cut.reason}", way_out)
    if not call.is_closed or call.region.trace.guards.generators:
        reason = "it keeps an array somewhere, draws random numbers, or returns an object that cannot be traced"
        raise Refusal(name, reason, "Return arrays and numbers, alone or in tuples, lists and dicts")
    program, inputs = call.region.program, call.region.inputs
    if program.written:
        written = program.graph.inputs[min(program.written)].name
        raise Refusal(name, f"it writes to {written}, which every chunk would do again", "Return a new array instead")
    graph = _with_results_as_outputs(program)
    for a_pass in (cast_inplace, remove_inplace):
        graph = run_pass(a_pass, graph, Settings(Cpu())).after  # type: ignore[assignment]
    for output in (each.value for each in graph.outputs if is_symbolic(each.value.shape)):
        reason = f"the size of a result depends on data, at line {output.origin.line}"
        raise Refusal(name, reason, "Use `np.where`, or `dask.array.map_blocks`")
    call.make_effects()
    return WholeGraph(
        only(graph, graph.outputs, [*graph.inputs, *graph.checks]), inputs, program.checks, program.present
    )


def only(graph: Graph, outputs: Sequence[Output], also: Sequence[Node] = ()) -> Graph:
    """The graph without the nodes and inputs that these outputs do not need."""
    needed = needed_by([*(output.value for output in outputs), *also])
    inputs, nodes = (tuple(node for node in each if node in needed) for each in (graph.inputs, graph.nodes))
    return Graph(inputs, nodes, tuple(outputs))


def _with_results_as_outputs(program: Program) -> Graph:
    graph = program.graph
    build, outputs = Builder(node.name for node in graph.inputs + graph.nodes), [each.value for each in graph.outputs]
    values = []
    for result in program.results:
        value, indices = [*graph.inputs, *outputs][result.base], (outputs[i] for i in result.indices)
        for view in result.views:
            args = (value, *(next(indices) for _ in view.args[1:]))
            value = build.keep(replace(view, args=args, name=build.names.fresh()))
        values.append(value)
    flags = (outputs[check.output] for check in program.checks)
    values += [flag.args[0] if flag.op == "any" else flag for flag in flags]  # each chunk looks at its own part
    results = []
    for value in values:
        build.origin = value.origin
        results.append(Output(build.names.fresh("result"), build.add("copy", [value], value.dtype, value.shape)))
    return Graph(graph.inputs, (*graph.nodes, *build.nodes), tuple(results))
