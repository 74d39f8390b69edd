"""Call a fused function on Dask arrays: lazily, and chunk by chunk.

It is traced once, at the whole shapes, so its Python sees what it would see of NumPy arrays. The workers get that graph
and not the function. Each shrinks it to a chunk's shape, and compiles it for its own hardware.
"""

import importlib
import itertools
import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from workbench.driver.inputs import Inputs, Placement
from workbench.driver.lowered import Lowered
from workbench.driver.options import Options, packed
from workbench.driver.program import Check, Program, Result
from workbench.driver.run import Part
from workbench.errors import FuseError
from workbench.frontend.trees import leaves_of, map_leaves
from workbench.inspection.step import finish
from workbench.interop.dask.axis_links import Axis, axes_of
from workbench.interop.dask.cutting import Families, resized
from workbench.interop.dask.whole_graph import Refusal, WholeGraph, only, trace_whole
from workbench.ir.basics import DTYPES, Array, type_text
from workbench.ir.control_flow import raising_as_numpy
from workbench.ir.graph import Graph, Output
from workbench.ir.node import Node
from workbench.runtime.arrays import is_array, is_dask_array, kernels_can_take, module_of, signature_of
from workbench.tune.memory import tune

MAX_ITEMS = 100  # a longer list is not searched for Dask arrays


def has_dask_arrays(value: Any, depth: int = 8) -> bool:
    if "dask.array" not in sys.modules or not isinstance(value, tuple | list | dict):
        return is_dask_array(value)
    items = value.values() if isinstance(value, dict) else value
    return depth > 0 and len(value) <= MAX_ITEMS and any(has_dask_arrays(each, depth - 1) for each in items)


def map_chunks(function: Callable[..., Any], options: Options, name: str, /, *args: Any, **kwargs: Any) -> Any:
    chunked = {id(each): each for each in leaves_of([args, kwargs]) if is_dask_array(each)}
    stand_ins = {key: _stand_in(each, name) for key, each in chunked.items()}
    args, kwargs = map_leaves((args, kwargs), lambda each: stand_ins.get(id(each), each))
    whole = trace_whole(function, args, kwargs, name)
    originals = {id(stand_ins[key]): each for key, each in chunked.items()}
    xp = module_of(next(iter(stand_ins.values())))
    return _Mapping(whole, [originals.get(id(each), each) for each in whole.inputs], xp, options, name).results()


def _stand_in(array: Any, name: str) -> Array:
    if any(map(math.isnan, array.shape)):
        raise Refusal(name, "the sizes of an argument's chunks are unknown", "Call its `compute_chunk_sizes()` first")
    if not (is_array(array._meta) or isinstance(array._meta, np.generic)) or array.dtype not in DTYPES:
        reason = f"an argument's chunks are of the type {type(array._meta).__name__} and the dtype {array.dtype}"
        raise Refusal(name, reason, "Convert them to plain arrays of numbers, or use `dask.array.map_blocks`")
    xp = module_of(array._meta)
    return xp.broadcast_to(xp.zeros((), array.dtype), array.shape)


class _Mapping:
    """Builds Dask's tasks. The families of axes that are cut are numbered, as their indices in `blockwise`."""

    def __init__(self, whole: WholeGraph, arrays: Sequence[Any], xp: Any, options: Options, name: str) -> None:
        self._whole, self._xp, self._options, self._name = whole, xp, options, name
        self._arrays, families = dict(zip(whole.graph.inputs, arrays, strict=True)), Families(whole.graph)
        cuts: dict[Axis, set[Fraction]] = {}
        examples: dict[Axis, Axis] = {}
        for node, array in self._arrays.items():
            for axis, lengths in enumerate(array.chunks if is_dask_array(array) else ()):
                ends = itertools.accumulate(lengths)
                if inner := {Fraction(end, node.shape[axis]) for end in ends if 0 < end < node.shape[axis]}:
                    cuts.setdefault(family := families.of((node, axis)), set()).update(inner)
                    examples.setdefault(family, (node, axis))
        for family, fractions in cuts.items():
            if obstacle := families.obstacle(family, list(fractions)):
                raise self._refusal(*obstacle, *examples[family])
        self._shares = [np.diff(np.array([0, *sorted(each), 1], object)) for each in cuts.values()]
        self._spare = itertools.count(len(cuts))
        self._numbers = {axis: number for number, family in enumerate(cuts) for axis in families.members[family]}

    def _refusal(self, culprit: Node, what: str, array: Node, axis: int) -> Refusal:
        op = culprit.attrs.get("function", culprit.op)
        reason = f"`{op}` {what} axis {axis} of {array.name}, which is chunked, at {culprit.origin}"
        way_out = f"Make that axis one chunk, with `{array.name}.rechunk({{{axis}: -1}})`, or leave that step to Dask"
        if what.startswith("moves"):
            way_out += ". For neighbours, there is `dask.array.map_overlap`"
        return Refusal(self._name, reason, way_out)

    def _cut_in(self, *nodes: Node) -> tuple[int, ...]:
        return tuple(sorted({self._numbers[axis] for node in nodes for axis in axes_of(node) if axis in self._numbers}))

    def _chunks(self, axis: Axis) -> tuple[int, ...]:
        shares = self._shares[self._numbers[axis]] if axis in self._numbers else [1]
        return tuple(int(share * axis[0].shape[axis[1]]) for share in shares)

    def _index(self, node: Node) -> tuple[int, ...]:
        """An axis that is not cut gets a number that nothing else has."""
        return tuple(self._numbers.get(axis, next(self._spare)) for axis in axes_of(node))

    def results(self) -> Any:
        """Results that are cut alike come from one task for each chunk."""
        graph, checks = self._whole.graph, self._whole.checks
        count = len(graph.outputs) - len(checks)
        outputs, masks = graph.outputs[:count], dict(zip(graph.outputs[count:], checks, strict=True))
        results: dict[Output, Any] = {}
        for cut in dict.fromkeys(self._cut_in(output.value) for output in outputs):
            group = [output for output in outputs if self._cut_in(output.value) == cut]
            due = {mask: check for mask, check in masks.items() if set(self._cut_in(mask.value)) <= set(cut)}
            stops = [node for node in graph.checks if set(self._cut_in(*only(graph, (), [node]).all_nodes)) <= set(cut)]
            tasks = self._tasks(only(graph, [*group, *due], stops), cut, tuple(due.values()))
            results |= {output: self._result(tasks, cut, i, output.value) for i, output in enumerate(group)}
        return self._whole.present([results[output] for output in outputs])

    def _tasks(self, graph: Graph, cut: tuple[int, ...], checks: tuple[Check, ...]) -> Any:
        import dask.array as da

        if self._cut_in(*graph.all_nodes) != cut:
            raise Refusal(self._name, "one loop or branch has arrays that are chunked unlike", "Give each its own")
        numbers = {node: tuple(self._numbers.get(axis) for axis in axes_of(node)) for node in graph.all_nodes}
        operands: list[Any] = []
        for number in cut:
            operands += da.from_array(self._shares[number], chunks=1), (number,)
        for node in graph.inputs:
            array, chunks = self._arrays[node], tuple(map(self._chunks, axes_of(node)))
            if is_dask_array(array):
                operands += array.rechunk(chunks), self._index(node)
            else:  # a scalar goes by value
                operands += (da.from_array(array, chunks), self._index(node)) if is_array(array) else (array, None)
        task = _Task(graph, numbers, cut, checks, packed(self._options), self._name, self._xp.__name__)
        meta = np.empty((0,) * len(cut), object)
        return da.blockwise(task, cut, *operands, token=self._name, meta=meta, align_arrays=False, concatenate=True)

    def _result(self, tasks: Any, cut: tuple[int, ...], position: int, value: Node) -> Any:
        import dask.array as da

        index = self._index(value)
        chunks = dict(zip(index, map(self._chunks, axes_of(value)), strict=True))
        return da.blockwise(
            *(operator.getitem, index, tasks, cut, position, None),
            token=self._name,
            new_axes={label: lengths for label, lengths in chunks.items() if label not in cut},
            adjust_chunks={label: chunks[label] for label in cut},
            meta=self._xp.empty((0,) * len(index), value.dtype),
            align_arrays=False,
        )


@dataclass(frozen=True, eq=False)
class _Task:
    """What a worker calls, with a chunk's share of each family that is cut, and then the chunks."""

    graph: Graph
    numbers: Mapping[Node, tuple[int | None, ...]]  # the family of each axis, where it is cut
    cut: tuple[int, ...]
    checks: tuple[Check, ...]  # of the last outputs
    options: dict[str, Any]
    name: str
    module: str

    def __dask_tokenize__(self) -> object:
        """Dask's own walk over a dataclass would follow every path through the graph."""
        described = repr((self.graph.key(), list(self.numbers.values()), self.cut, self.checks, self.name, self.module))
        return described, sys.modules["dask.base"].tokenize(self.options)

    def __call__(self, *operands: Any) -> tuple[Array, ...]:
        shares = {number: share.item() for number, share in zip(self.cut, operands, strict=False)}
        shapes = {
            node: tuple(n if cut is None else int(n * shares[cut]) for n, cut in zip(node.shape, numbers, strict=True))
            for node, numbers in self.numbers.items()
        }
        pairs = zip(self.graph.inputs, operands[len(self.cut) :], strict=True)
        inputs = [self._checked(node, shapes[node], chunk) for node, chunk in pairs]
        graph = resized(self.graph, shapes, signature_of(inputs))
        results = tuple(Result(len(inputs) + i, (), False, False) for i in range(len(graph.outputs)))
        program = Program(graph, (importlib.import_module(self.module),) * len(results), results)
        outputs = run_program(program, inputs, Options.of(**self.options), self.name)
        count = len(outputs) - len(self.checks)
        for mask, check in zip(outputs[count:], self.checks, strict=True):
            if mask.any():
                raise check.error(check.message)
        return tuple(outputs[:count])

    def _checked(self, node: Node, shape: tuple[int, ...], chunk: Any) -> Array:
        """Dask takes on trust what it is told of an array's chunks."""
        if isinstance(chunk, np.memmap) or (np.isscalar(chunk) and not node["input"].by_value):
            chunk = np.asarray(chunk)
        if not (is_array(chunk) or node["input"].by_value) or (chunk.dtype, chunk.shape) != (node.dtype, shape):
            found = f"{type(chunk).__name__} of {getattr(chunk, 'dtype', 'objects')}{list(np.shape(chunk))}"
            raise FuseError(
                f"A chunk of {node.name} is a {found}, and Dask promised a plain {type_text(node.dtype, shape)}. "
                "Correct the `dtype`, `chunks` or `meta` that the array was made with."
            )
        return chunk if node["input"].by_value or kernels_can_take(chunk) else chunk.copy()


def run_program(program: Program, inputs: list[Array], options: Options, name: str) -> list[Array]:
    """Compile it, or find it compiled, and run it."""
    if not program.computes:
        return []
    part = Part(Lowered.traced(program, options, name), Inputs.of(inputs))
    if options.tune:
        tune(part)
    executable, xp = finish(part).lowered.runnable(part.lowered.ir)
    placement = Placement(inputs, program.graph.signature, xp)
    with raising_as_numpy():
        return placement.bring_back(executable(placement.arrays), program.modules, program.written)
