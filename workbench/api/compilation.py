"""A traced program on its way through the passes."""

import copy
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.api.arguments import CallShape, bind, require_alive
from workbench.api.export import export
from workbench.api.kernel import Kernel
from workbench.api.options import Options
from workbench.api.step import Step, View
from workbench.driver import engine
from workbench.driver.backends import backend_for
from workbench.driver.pipeline import lower_plainly, pipeline_for, remaining
from workbench.driver.placement import Placement, Runnable
from workbench.errors import FuseError, counted, unknown
from workbench.frontend.program import Program, Split
from workbench.ir.basics import Array
from workbench.ir.graph import Graph
from workbench.ir.interpret_graph import run_graph
from workbench.ir.interpret_stages import run_stages
from workbench.ir.loops import Emitted, Loops
from workbench.ir.node import Node
from workbench.ir.stages import Stages
from workbench.measure import profile, timings
from workbench.measure.benchmark import benchmark, last_stages, load
from workbench.measure.ledger import Audit, Finding, ledger
from workbench.measure.tuner import Tuning
from workbench.measure.tuner_memory import tuned
from workbench.passes.framework import IR, MAX_OPT_LEVEL, Pass, Record, run_pass
from workbench.passes.registry import Pipeline, as_pass, check_turn
from workbench.runtime.arrays import is_array, module_of, signature_of
from workbench.schedule.language import Schedule

if TYPE_CHECKING:
    import os
    from pathlib import Path

    import pandas as pd

_TRACE_DOC = """Follow the code without running it, and record each operation on an array as a node.

Shapes, dtypes and strides are known from here on. NumPy's implicit casts and broadcasts are written
out, while views and in-place operations still appear as they were typed."""


def _itself(value: Any) -> Any:
    return value


class Compilation:
    """The steps from a traced program to its kernels. `wb.compile` and `%%fuse` make one.

    It holds the arrays that it was traced with, in `inputs`.
    """

    def __init__(self, program: Program, arrays: Sequence[Array], options: Options, name: str) -> None:
        self.name = name
        self._program, self._arrays, self._options = program, list(arrays), options
        self._modules = {module_of(array) for array in arrays if is_array(array)}
        self._backend = backend_for(options.target)
        self._settings = options.settings(name, self._backend)
        self._records = [Record("trace", _TRACE_DOC, program.graph, program.graph)]
        self._parts: list[Compilation] | None = None
        self._run_whole: Callable[..., Any] | None = None  # the function, if Python has to run some of it
        self._call_shape: CallShape | None = None
        self._tuning = Tuning()
        self._splits: dict[Split, int] = {}  # with the bytes that each put in memory

    @property
    def _arrays(self) -> list[Array]:
        require_alive(self._program, arrays := [held() for held in self._held])
        return arrays

    @_arrays.setter
    def _arrays(self, arrays: Sequence[Array]) -> None:
        self._held: list[Callable[[], Array]] = [partial(_itself, array) for array in arrays]

    def _let_go(self) -> None:
        """From now on it has its inputs only for as long as something else does."""
        arrays = (held() for held in self._held)
        self._held = [weakref.ref(each) if is_array(each) and each.ndim else partial(_itself, each) for each in arrays]

    def _copy(self) -> "Compilation":
        """One that can be stepped and changed while this one stays as it is."""
        twin = copy.copy(self)
        twin._records = list(self._records)
        return twin

    @property
    def _array_inputs(self) -> list[Node]:
        return [node for node in self._program.graph.inputs if not node["input"].by_value]

    @property
    def inputs(self) -> dict[str, Array]:
        """The arrays by name, in the order in which `run` takes them."""
        pairs = zip(self._program.graph.inputs, self._arrays, strict=True)
        return {node.name: array for node, array in pairs if not node["input"].by_value}

    @property
    def parts(self) -> list["Compilation"]:
        """The compilations of code with graph breaks, in the order in which they ran. Otherwise, just this one."""
        return list(self._parts or [self])

    def _standing_for(self, parts: list["Compilation"]) -> "Compilation":
        whole = self._copy()
        whole._parts = parts
        return whole

    @property
    def steps(self) -> list[Step]:
        """The passes that have run, from `trace` on."""
        return [Step(record, self) for record in self._records]

    def __getitem__(self, name: str) -> Step:
        """The step of this name."""
        for record in reversed(self._records):
            if record.name == name:
                return Step(record, self)
        if name in self.pipeline.names:
            why = (
                "is skipped"
                if {name, self.pipeline[name].part_of} & self._settings.skip
                else "has not run yet; call `step()` or `finish()`"
            )
            raise FuseError(f"The pass {name} {why}.")
        raise unknown("pass", name, dict.fromkeys([*(record.name for record in self._records), *self.pipeline.names]))

    @property
    def pipeline(self) -> Pipeline:
        """The passes that `step()` goes through, those that are skipped included."""
        return pipeline_for(self._settings.target, self._settings.passes)

    def step(self) -> Step:
        """Run the next pass, and return its step."""
        if not (passes := remaining(self._settings, self._records[-1].position)):
            raise FuseError("Every pass has run. `undo()` takes one back.")
        return self._record(passes[0][1], passes[0][0], self._records)

    def apply(self, a_pass: Pass | str) -> Step:
        """Run a pass of your own here or, by its name, an optional one of the pipeline. Returns its step.

        If it is refused or fails, the compilation stays as it was.
        """
        a_pass = self.pipeline[a_pass] if isinstance(a_pass, str) else as_pass(a_pass)
        if not a_pass.optional:
            raise FuseError(f"Lowering runs {a_pass.name} in its turn. Call `step()` until it has.")
        last = self._records[-1]
        try:
            check_turn(a_pass, last.after.level, [record.name for record in self._records])
        except FuseError as refusal:
            raise FuseError(f"{refusal} Move there with `step()` or `undo()`, or compile with `until=`.") from None
        return self._record(a_pass, last.position, self._records)

    def _record(self, a_pass: Pass, position: int, records: list[Record]) -> Step:
        ir, instruments = records[-1].after, self._options.instruments
        for each in (each for each in instruments if hasattr(each, "before")):
            each.before(a_pass.name, View(ir, self))
        try:
            records.append(run_pass(a_pass, ir, self._settings, position))
        except FuseError as error:
            error.compilation = self
            raise
        step = Step(records[-1], self)
        for each in (each for each in instruments if hasattr(each, "after")):
            each.after(step)
        return step

    def undo(self) -> Step:
        """Take back the last pass, and return its step."""
        if len(self._records) == 1:
            raise FuseError("No pass has run, and the trace cannot be taken back.")
        return Step(self._records.pop(), self)

    def finish(self) -> "Compilation":
        """Run the remaining passes, and return this compilation. If one fails, the steps before it stay."""
        self._advance(self._records)
        return self

    def _advance(self, records: list[Record]) -> list[Record]:
        if len(records) == 1 and not self._options.instruments:
            with suppress(FuseError):  # it is raised again below, with the steps before it kept
                records += engine.lower(self._program.graph, self._settings)
        for position, a_pass in remaining(self._settings, records[-1].position):
            self._record(a_pass, position, records)
        return records

    def _finished(self) -> list[Record]:
        return self._advance(list(self._records))

    @property
    def _emitted(self) -> Emitted:
        emitted = self._finished()[-1].after
        assert isinstance(emitted, Emitted)
        return emitted

    @property
    def kernels(self) -> list[Kernel]:
        """The kernels, in the order of their launches. Like `run`, it looks ahead if passes remain."""
        return [Kernel(launch, source, self._settings, self) for launch, source in self._emitted.sources.items()]

    @property
    def schedule(self) -> Schedule:
        """The steps chosen for each kernel. Print it, edit it, and assign it or pass it back as `schedule=`.

        If an assigned schedule is refused, the compilation stays as it was.
        """
        schedule = Schedule({group.name: list(group.steps) for group in last_stages(self._finished()).kernels})
        for name, decision in self._settings.schedule.decisions:
            if schedule.get(name) != []:  # beside a decision, no steps would mean the heuristics' own
                schedule.setdefault(name, []).append(decision)
            else:
                schedule[name] = [("naive",), decision]
        return schedule

    @schedule.setter
    def schedule(self, schedule: Any) -> None:
        self._recompile("schedule", schedule=schedule)

    @property
    def skip(self) -> frozenset[str]:
        """The passes that are switched off. Assign to it, as in `c.skip |= {"fuse"}`, to compile again in place."""
        return self._settings.skip

    @skip.setter
    def skip(self, names: Any) -> None:
        self._recompile("pipeline", skip=names, opt_level=MAX_OPT_LEVEL)

    def _recompile(self, what: str, **changes: Any) -> None:
        """Come as far as before with other options, applied passes included, or stay as it was."""
        if len(self.parts) > 1:
            raise FuseError(
                f"This code has a graph break, and each part has a {what} of its own. Assign to one of `parts`."
            )
        trial = copy.copy(self)
        trial._options = Options.of(**vars(self._options) | changes)
        trial._settings = trial._options.settings(self.name, self._backend)
        trial._records = records = self._records[:1]
        turns = [turn for turn in remaining(trial._settings) if turn[0] <= self._records[-1].position]
        turns += [(record.position, record.a_pass) for record in self._applied if record.a_pass]
        for position, a_pass in sorted(turns, key=lambda turn: turn[0]):
            check_turn(a_pass, records[-1].after.level, [record.name for record in records])
            trial._record(a_pass, position, records)
        trial._finished()
        self._options, self._settings, self._records = trial._options, trial._settings, records

    @property
    def _applied(self) -> list[Record]:
        """The steps that `apply` made, which have no place of their own in the pipeline."""
        pairs, pipeline = pairwise(self._records), self.pipeline
        return [r for last, r in pairs if r.position == last.position or r.a_pass is not pipeline[r.position]]

    def _tune(self) -> None:
        """Start again from the trace, with the fastest schedule that is found."""
        self._tuning = tuned(self._program, self._arrays, self._backend, self._settings, self._options.tune)
        best = self._tuning.trials[self._tuning.best].schedule
        self._options, self._settings = replace(self._options, schedule=best), replace(self._settings, schedule=best)
        del self._records[1:]

    @property
    def trials(self) -> "pd.DataFrame":
        """A row for each schedule that `tune` tried. With graph breaks, each of `parts` has its own."""
        return self._tuning.as_frame()

    @property
    def nests(self) -> View:
        """Each kernel's loops, as the schedule has arranged them, with its stages."""
        return View(last_stages(self._finished()), self)

    def run(self, *args: Any) -> Any:
        """Run the kernels on arrays in the order of `inputs`, and return what the code returned.

        For a cell, that is its kept names in binding order: one bare, several as a tuple. Arrays that
        are passed are written to as the code would. Those left out are taken from `inputs`, as copies
        if the code writes to them. A function's compilation also takes arguments like those it was traced with.
        """
        return self._run_whole(*args) if self._run_whole else self._run(self._emitted, args)

    def benchmark(self, *args: Any) -> "pd.DataFrame":
        """Time the variants `fused`, `unfused` (a kernel for each op) and `eager` (NumPy or CuPy).

        It works on copies of `args`, or of `inputs`, and adds its rows to `wb.timings()`. With graph
        breaks, each part has rows of its own.
        """
        if args and len(self.parts) > 1:
            raise FuseError(
                "This code has a graph break, and its parts have different inputs. Benchmark one of `parts`."
            )
        rows = []
        for number, part in enumerate(self.parts, 1):
            arrays, records = part._bind(args), part._finished()
            measured = benchmark(part._program, records, arrays, part._settings, part._backend, part._options.target)
            rows += [
                replace(row, label=f"{self.name}[{number - 1}]") if len(self.parts) > 1 else row for row in measured
            ]
        timings.record(rows)
        return timings.as_frame(rows)

    def ledger(self, *args: Any) -> "pd.DataFrame":
        """A row for each step: its size, its cost, its `error`, and whether it is `exact`, `rounding` or `wrong`.

        It works on copies of `args`, or of `inputs`. `wb.plot` draws it, and `attrs["findings"]` says it in words.
        """
        if args and len(self.parts) > 1:
            raise FuseError(
                "This code has a graph break, and its parts have different inputs. Ask one of `parts` for its ledger."
            )
        return ledger((part._audit(args) for part in self.parts), len(self.parts), self._backend)

    def _checked(self) -> list[Finding]:
        try:
            audit = self._audit()
        except tuple(check.error for check in self._program.checks):  # the real run raises it, in its place
            return []
        return [audit.check()]

    def _audit(self, args: tuple[Any, ...] = ()) -> Audit:
        return Audit(self._program, self._finished(), self._bind(args), self._settings, self._backend)

    def profile(self, *args: Any, by: str = "kernel") -> "pd.DataFrame":
        """What the simulator counts for each `kernel`, cell `line` or memory `instruction`.

        It works on copies of `args`, or of `inputs`, and raises `wb.KernelFault` as `wb.simulate` does.
        """
        if args and len(self.parts) > 1:
            raise FuseError("This code has a graph break, and its parts have different inputs. Profile one of `parts`.")
        profile.columns(by)
        runs = ((p._finished(), p._bind(args), p._program.graph.signature, p._settings) for p in self.parts)
        return profile.as_frame([kernel for run in runs for kernel in profile.count(*run)], by)

    def to_html(self, path: "str | os.PathLike[str]", *, measure: bool = False) -> "Path":
        """Write the stepper to one file, which needs no kernel and no network. Returns its path.

        It shows every pass, and leaves this compilation where it is. `measure` adds the ledger and the profile.
        """
        from workbench.notebook.report import write_report

        return write_report(self, path, measure)

    def export(self, path: "str | os.PathLike[str]") -> "Path":
        """Write the CUDA kernels, and a function that checks its arguments and launches them. Returns the path.

        The module needs only CuPy. The function has this compilation's name, and takes arrays as `run` does.
        """
        return export(self, path)

    def _run(self, ir: IR, args: tuple[Any, ...]) -> Any:
        program, arrays = self._program, self._bind(args)
        signature = program.graph.signature
        actual = signature_of(arrays, program.written)
        for i in program.written:
            if [fact.memory == actual[i].memory for fact in actual] != [
                f.memory == signature[i].memory for f in signature
            ]:
                name = program.graph.inputs[i].name
                raise FuseError(
                    f"{name} is written to, and overlaps other inputs than it did when traced. Compile again."
                )
        runnable, xp = self._runnable(ir)
        placement = Placement(arrays, signature, xp, conform=actual == signature)
        # Results follow the arrays that were passed, which may be on the other side of the bus.
        sides = {module_of(a) for a in arrays if is_array(a)}
        changed = sides != self._modules and len(sides) == 1
        modules = [*sides] * len(program.modules) if changed else program.modules
        outputs = placement.bring_back(runnable(placement.arrays), modules, program.written)
        program.raise_failed_check(outputs)
        return program.present(program.assemble(arrays, outputs))

    def _runnable(self, ir: IR) -> tuple[Runnable, Any]:
        if isinstance(ir, Graph):
            return lambda arrays: run_graph(ir, arrays), np
        if isinstance(ir, Stages):
            return lambda arrays: run_stages(ir, arrays), np
        if isinstance(ir, Loops):
            *_, record = lower_plainly(ir, self._settings)
            return self._runnable(record.after)
        return load(ir, self._backend, self._settings), self._backend.xp

    def _bind(self, args: tuple[Any, ...]) -> list[Array]:
        return bind(self._program, [held() for held in self._held], args, self._call_shape)

    def __repr__(self) -> str:
        if not isinstance(last := self._records[-1].after, Emitted):
            return f"<Compilation {self.name}: after {self._records[-1].name}>"
        return f"<Compilation {self.name}: {counted(len(last.sources), 'kernel')}>"
