"""The text of an exported module: its kernels, its function, and the helpers that the function calls."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files

import numpy as np

from workbench.driver.program import Program
from workbench.errors import FuseError
from workbench.interop.export.plan import PlanWriter
from workbench.interop.export.text import Code, cuda_literal, literal, python_name, view_of
from workbench.ir.basics import Array, Names
from workbench.ir.loops import Emitted
from workbench.passes.framework import Settings
from workbench.runtime.nvrtc import language_options
from workbench.targets.cuda.target import require_cuda

_ERRORS: dict[type, str] = {np.linalg.LinAlgError: "np.linalg.LinAlgError", FuseError: "RuntimeError"}
Keys = tuple[Sequence[int | None], Sequence[tuple[int, np.uint64]]]  # as `WholeCall.keys` gives them


class Module:
    def __init__(
        self, program: Program, emitted: Emitted, held: Sequence[Array], keys: Keys, settings: Settings
    ) -> None:
        self._program, self._emitted, self._held, self._settings = program, emitted, held, settings
        self._names, self._gpu = Names(), require_cuda(settings.target, "An export")
        self._inputs = [self._names.fresh(python_name(node.name)) for node in program.graph.inputs]
        self._kernels = {s: self._names.fresh(python_name(s.name)) for s in dict.fromkeys(emitted.sources.values())}
        self._name = python_name(settings.name)
        self._arrays = [i for i, fact in enumerate(program.graph.signature) if not fact.by_value]
        self._keywords: list[str] = []
        self._conversions = list(self._scalars(keys))

    def __str__(self) -> str:
        options = language_options(self._settings.fast_math)
        kernels = [
            f'{name} = cp.RawKernel(\n    {cuda_literal(source.text)},\n    "{source.name}",\n    {options},\n)'
            for source, name in self._kernels.items()
        ]
        function = self._function()
        helpers = _helpers_for(function)
        imports = "import cupy as cp\n" + ("import cupyx\n" if "with cupyx." in function else "") + "import numpy as np"
        head = (
            f'"""{self._name}, as CUDA kernels that Fuse Workbench scheduled for sm_{self._gpu.arch}.'
            '\n\nCuPy compiles them at the first call, and flushes subnormal float32 numbers to zero.\n"""\n\n'
            + ("from typing import Any\n\n" if helpers else "")
        )
        return "\n\n\n".join(["\n\n".join([head + imports, *kernels]), function, *helpers]) + "\n"

    def _function(self) -> str:
        parameters = [self._inputs[i] for i in self._arrays] + (["*"] if self._keywords else []) + self._keywords
        written = ", ".join(self._inputs[i] for i in sorted(self._program.written))
        writes = f", and writes to {written}" if written else ""
        doc = f'"""Runs on the current stream{writes}."""'
        loops = self._emitted.loops
        variables = dict(zip(loops.inputs, self._inputs, strict=True))
        kernels = {launch: self._kernels[source] for launch, source in self._emitted.sources.items()}
        plan = list(PlanWriter(kernels, self._names).lines(loops, variables))
        end = self._results([variables[tensor] for tensor in loops.outputs])
        body = [doc, *self._checks(), *self._conversions, "", *plan, *end]
        return "\n".join([f"def {self._name}({', '.join(parameters)}):", *(f"    {line}".rstrip() for line in body)])

    def _checks(self) -> Iterator[str]:
        facts, names, written = self._program.graph.signature, self._inputs, self._program.written
        for i in self._arrays:
            layout = facts[i].layout
            expected = f'"{layout.dtype}", {layout.shape}, strides={layout.strides}, offset={facts[i].misalignment}'
            yield f'_check("{names[i]}", {names[i]}, {expected})'
        for i in sorted(written):
            if apart := {names[j]: Code(names[j]) for j in self._arrays if facts[j].memory != facts[i].memory}:
                yield f'_check_apart("{names[i]}", {names[i]}, {literal(apart)})'
        for i, j in itertools.combinations(self._arrays, 2):
            if facts[i].memory == facts[j].memory and facts[i].memory in (i, j):
                distance = facts[j].layout.offset - facts[i].layout.offset
                yield f'_check_distance("{names[i]} and {names[j]}", {names[i]}, {names[j]}, {distance})'

    def _scalars(self, keys: Keys) -> Iterator[str]:
        """They become keywords, with the traced values as defaults. Keys that are made from others are made again."""
        positions, steps = keys
        first_derived, inputs = len(positions) - len(steps), self._program.graph.inputs
        variables = {place: self._inputs[i] for place, i in enumerate(positions) if i is not None}
        for i, node in enumerate(inputs):
            if node["input"].by_value and i not in positions[first_derived:]:
                name, is_key = self._inputs[i], node.name.startswith("key") and node.dtype == np.uint64
                self._keywords.append(f"{name}={literal(self._held[i].item())}")
                yield (
                    f'{name} = _key("{name}", {name})'
                    if is_key
                    else f'{name} = _scalar("{name}", {name}, "{node.dtype}")'
                )
        for place, (parent, data) in enumerate(steps, first_derived):
            if parent not in variables:
                name = variables[parent] = self._names.fresh("seed")
                self._keywords.append(name)
                yield f'{name} = _key("{name}", {name})'
            name = variables.setdefault(place, self._names.fresh("subkey"))
            yield f"{name} = _fold_in({variables[parent]}, {int(data):#x})"

    def _results(self, outputs: list[str]) -> Iterator[str]:
        for check in self._program.checks:
            error = _ERRORS.get(check.error, check.error.__name__)
            yield from [f"if {outputs[check.output]}:", f"    raise {error}({check.message!r})"]
        results = []
        for result in self._program.results:
            value, indices = [*self._inputs, *outputs][result.base], (outputs[i] for i in result.indices)
            for view in result.views:
                expression, value = (
                    view_of(value, view, next(indices) if view.args[1:] else None),
                    self._names.fresh("view"),
                )
                yield f"{value} = {expression}"
            results.append(Code(value + (".item()" if result.is_number else "")))
        yield f"return {literal(self._program.present(list(results)))}"


def _helpers_for(function: str) -> list[str]:
    text = (files(__package__) / "support.py").read_text("utf-8")
    nodes = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]
    used: list[str] = []
    for node in reversed(nodes):  # a helper calls only those above it
        if any(re.search(rf"\b{node.name}\(", each) for each in (function, *used)):
            used.append(ast.get_source_segment(text, node) or "")
    return used[::-1]
