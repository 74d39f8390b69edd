"""The text of an exported module: its kernels, its function, and the helpers that the function calls."""

import ast
import itertools
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from workbench.driver.plan_writer import PlanWriter, size_text
from workbench.driver.program import Program
from workbench.errors import FuseError
from workbench.interop.export.text import Code, comment, cuda_literal, literal, python_name, view_of
from workbench.ir.basics import Array, Names
from workbench.ir.library import keywords_of, needs_numpy
from workbench.ir.loops import Allocate, Emitted, Launch, Loops
from workbench.ir.stages import Check, LibraryCall, Nested, Tensor
from workbench.ir.stmt import Let
from workbench.passes.framework import Settings
from workbench.runtime.nvrtc import language_options
from workbench.runtime.script import Script
from workbench.targets.cuda.target import require_cuda

_ERRORS: dict[type, str] = {np.linalg.LinAlgError: "np.linalg.LinAlgError", FuseError: "RuntimeError"}
Keys = tuple[Sequence[int | None], Sequence[tuple[int, np.uint64]]]  # as `WholeCall.keys` gives them


class ReadableScript(Script):
    """A script whose variables have the user's names. It notes which functions of support.py it calls."""

    def __init__(self) -> None:
        super().__init__("", [])
        self._names, self.helpers = Names(), set[str]()

    def fresh(self, hint: str) -> str:
        return self._names.fresh(python_name(hint))

    def helper(self, name: str, *arguments: object) -> str:
        self.helpers.add(name)
        return f"{name}({', '.join(map(str, arguments))})"


class ExportedPlan(PlanWriter):
    """A host plan as Python that needs only CuPy, whose pool serves as the workspace."""

    script: ReadableScript

    def __init__(self, script: ReadableScript, kernels: Mapping[Launch, str]) -> None:
        super().__init__(script)
        self._kernels = kernels

    def _allocate(self, step: Allocate) -> str:
        tensor, arguments = step.tensor, f'{self.size_text(step.tensor.shape)}, "{step.tensor.dtype}"'
        if _order(tensor) == tuple(range(len(tensor.shape))):
            return self.script.let(tensor.name, f"cp.empty({arguments})")
        return self.script.let(tensor.name, self.script.helper("_empty", arguments, _order(tensor)))

    def _launch(self, launch: Launch, arguments: str) -> None:
        self.script.add(f"{self._kernels[launch]}({arguments})")

    def _let(self, step: Let) -> None:
        pass

    def _call_library(self, call: LibraryCall, operands: list[str]) -> list[str]:
        """The call is that of ir/library.py, but a matrix that fails raises at once."""
        pairs = zip(call.operands, operands, strict=True)
        arrays = [f"cp.asarray({name})" if t.input and t.input.by_value else name for t, name in pairs]
        swapped = dict(call.options).get("swapped", [False] * len(arrays))
        args = [x + (".swapaxes(-1, -2)" if is_swapped else "") for x, is_swapped in zip(arrays, swapped, strict=True)]
        library = "np" if needs_numpy(call.function, call.options, call.dtypes) else "cp"
        if library == "np":
            args = [f"cp.asnumpy({x})" for x in args]
        args += [f"{name}={literal(value)}" for name, value in keywords_of(call.options).items()]
        values = [f"{library}.{call.function}({', '.join(args)})"]
        self.script.add(comment(str(call.origin)))
        if call.parts:
            several = self.script.let("results", values[0])
            values = [f"{several}[{place}]" for place in call.parts]
        return [
            self.script.let(t.name, self.script.helper("_dense", value, f'"{t.dtype}", {_order(t)}', *arrays))
            for t, value in zip(call.tensors, values, strict=True)
        ]

    def _fail(self, check: Check, code: str) -> None:
        ((error, message),) = check.failures
        self.script.add(f"raise {error.__name__ if error.__module__ == 'builtins' else 'ValueError'}({message!r})")

    def _nested(self, nested: Nested[Loops]) -> None:
        self.script.add(comment(str(nested.origin)))
        super()._nested(nested)


def _order(tensor: Tensor) -> tuple[int, ...]:
    return tensor.order or tuple(range(len(tensor.shape)))


class Module:
    def __init__(
        self, program: Program, emitted: Emitted, held: Sequence[Array], keys: Keys, settings: Settings
    ) -> None:
        self._program, self._held, self._settings = program, held, settings
        script = self._script = ReadableScript()
        self._inputs = [script.fresh(node.name) for node in program.graph.inputs]
        self._kernels = {source: script.fresh(source.name) for source in dict.fromkeys(emitted.sources.values())}
        self._arrays = [i for i, fact in enumerate(program.graph.signature) if not fact.by_value]
        self._keywords: list[str] = []
        self._plan = ExportedPlan(script, {launch: self._kernels[source] for launch, source in emitted.sources.items()})
        written = ", ".join(self._inputs[i] for i in sorted(program.written))
        script.add(f'"""Runs on the current stream{written and f", and writes to {written}"}."""')
        script.add_all([*self._checks(), *self._scalars(keys), ""])
        script.add_all(self._results(self._plan.write(emitted.loops, self._inputs)))

    def __str__(self) -> str:
        name, options = python_name(self._settings.name), language_options(self._settings.fast_math)
        kernels = [
            f'{variable} = _kernel(\n    {cuda_literal(source.text)},\n    "{source.name}",\n    {options},\n)'
            for source, variable in self._kernels.items()
        ]
        parameters = [self._inputs[i] for i in self._arrays] + (["*"] if self._keywords else []) + self._keywords
        function = "\n".join([f"def {name}({', '.join(parameters)}):", *map(str.rstrip, self._script.lines[1:])])
        helpers, arch = _helpers(self._script.helpers), require_cuda(self._settings.target, "An export").arch
        loader = _helpers({"_kernel"} if kernels else set())
        imports = "import cupy as cp\nimport numpy as np"
        head = (
            f'"""{name}, as CUDA kernels that Fuse Workbench scheduled for sm_{arch}.'
            '\n\nThey are compiled at the first call.\n"""\n\n'
            + ("from typing import Any\n\n" if helpers or loader else "")
        )
        return "\n\n\n".join([head + imports, *loader, *kernels, function, *helpers]) + "\n"

    def _checks(self) -> Iterator[str]:
        facts, names, helper = self._program.graph.signature, self._inputs, self._script.helper
        lengths = {symbol: names[place] for symbol, place in self._program.graph.input_sizes.items()}
        for symbol, name in lengths.items():
            axes: Any = ((i, axis, n) for i in self._arrays for axis, n in enumerate(facts[i].layout.shape))
            i, axis = next((i, axis) for i, axis, n in axes if n is symbol)
            yield f"{name} = " + helper("_length", f'"{names[i]}"', names[i], axis, symbol.low, symbol.high)
        for i in self._arrays:
            layout = facts[i].layout
            shape, strides = (size_text(sizes, lengths) for sizes in (layout.shape, layout.strides))
            expected = f'"{layout.dtype}", {shape}, strides={strides}, offset={facts[i].misalignment}'
            yield helper("_check", f'"{names[i]}"', names[i], expected)
        for i in sorted(self._program.written):
            if apart := {names[j]: Code(names[j]) for j in self._arrays if facts[j].memory != facts[i].memory}:
                yield helper("_check_apart", f'"{names[i]}"', names[i], literal(apart))
        for i, j in itertools.combinations(self._arrays, 2):
            if facts[i].memory == facts[j].memory and facts[i].memory in (i, j):
                distance = facts[j].layout.offset - facts[i].layout.offset
                yield helper("_check_distance", f'"{names[i]} and {names[j]}"', names[i], names[j], distance)

    def _scalars(self, keys: Keys) -> Iterator[str]:
        """Scalar inputs become keywords, with the traced values as defaults. Derived keys are derived again."""
        (positions, steps), script = keys, self._script
        first_derived, inputs = len(positions) - len(steps), self._program.graph.inputs
        variables = {place: self._inputs[i] for place, i in enumerate(positions) if i is not None}
        derived = (*positions[first_derived:], *self._program.graph.input_sizes.values())
        for i, node in enumerate(inputs):
            if node["input"].by_value and i not in derived:
                name, is_key = self._inputs[i], node.name.startswith("key") and node.dtype == np.uint64
                self._keywords.append(f"{name}={literal(self._held[i].item())}")
                helper, types = ("_key", []) if is_key else ("_scalar", [f'"{node.dtype}"'])
                yield f"{name} = " + script.helper(helper, f'"{name}"', name, *types)
        for place, (parent, data) in enumerate(steps, first_derived):
            if parent not in variables:
                name = variables[parent] = script.fresh("seed")
                self._keywords.append(name)
                yield f"{name} = " + script.helper("_key", f'"{name}"', name)
            name = variables.setdefault(place, script.fresh("subkey"))
            yield f"{name} = " + script.helper("_fold_in", variables[parent], hex(data))

    def _results(self, outputs: list[str]) -> Iterator[str]:
        for check in self._program.checks:
            error = _ERRORS.get(check.error, check.error.__name__)
            yield from [f"if {outputs[check.output]}:", f"    raise {error}({check.message!r})"]
        results = []
        for result in self._program.results:
            value, indices = [*self._inputs, *outputs][result.base], (outputs[i] for i in result.indices)
            for view in result.views:
                value = self._script.let("view", view_of(value, view, next(indices) if view.args[1:] else None))
            results.append(Code(value + (".item()" if result.is_number else "")))
        yield f"return {literal(self._program.present(list(results)))}"


def _helpers(called: set[str]) -> list[str]:
    """The text of these functions of support.py, and of those above them that they call."""
    text, needed, found = (files(__package__) / "support.py").read_text("utf-8"), set(called), list[str]()
    for node in reversed(ast.parse(text).body):
        if isinstance(node, ast.FunctionDef) and node.name in needed:
            needed.update(each.id for each in ast.walk(node) if isinstance(each, ast.Name))
            found.insert(0, ast.get_source_segment(text, node) or "")
    return found
