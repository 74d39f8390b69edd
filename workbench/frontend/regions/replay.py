"""Write the function that runs a region again: its guards, its kernels and its effects, in flat Python."""

import contextvars
import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from workbench.frontend.evaluator.contexts import QUIET_MODES
from workbench.frontend.guards import Guard, Guards
from workbench.frontend.lazy import LazyArray
from workbench.frontend.regions.effects import Effects, outside_effects
from workbench.frontend.regions.region import Region
from workbench.frontend.values import Outside
from workbench.ir.basics import Array
from workbench.ir.control_flow import CheckFailed
from workbench.ir.sizes import is_symbolic
from workbench.runtime import interrupts
from workbench.runtime.arrays import host_address, layout_of
from workbench.runtime.script import Script, tuple_of

# From a region's scope: a tuple, which says how to go on, or a list, of the guard that failed and what it saw.
Replay: TypeAlias = Callable[[Any], Any]

GONE, FAILED_CHECK = [-1, None], [-2, None]
MAX_PAIRS = 24  # more things than this are sorted or hashed, and not compared in pairs


def _errstate_variable() -> contextvars.ContextVar[Any]:
    """Where NumPy keeps its `errstate`. To see that it is unset takes a twentieth of the time of `np.geterr`."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return next(iter(context))


_ERRSTATE = _errstate_variable()


def numpy_must_run() -> bool:
    """Kernels raise no floating-point errors, so they cannot serve where `np.errstate` asks for them."""
    return _ERRSTATE.get(None) is not None and not set(np.geterr().values()) <= {*QUIET_MODES}


def decision(guards: Guards, plan: tuple[Any, ...]) -> Replay:
    """The stand-in for a region that Python runs. It only says that the reasons for that still hold."""
    script = guards.script.sibling()
    _guarded(script, guards.cheap)
    script.add(f"return {script.constant(plan, 'plan')}")
    return script.function()


def input_finder(region: Region) -> Replay:
    """The guards alone. It gives the program's inputs."""
    guards, script = region.trace.guards, region.trace.guards.script.sibling()
    _guarded(script, [*guards.early, *guards.late, f"return {tuple_of(_inputs(region))}"])
    return script.function()


def effects_alone(region: Region) -> Replay:
    """A function that makes a region's effects, if they hold none of its results."""
    guards, script = region.trace.guards, region.trace.guards.script.sibling()
    effects = outside_effects(Effects(region.trace), region.trace)
    _guarded(script, guards.early)
    script.add_all([*effects.building, *effects.in_order, "return ()"])
    return script.function()


def replay(
    region: Region, run: Callable[..., list[Array]], alignment: int, is_current: Callable[[], bool] | None
) -> Replay:
    """`alignment` is how many bytes of an address the kernels rely on."""
    trace, program, effects = region.trace, region.program, region.effects
    guards, constant = trace.guards, trace.guards.script.constant
    must_run = f"{constant(_ERRSTATE.get, 'errstate')}(None) is not None and {constant(numpy_must_run, 'must_run')}()"
    guards.miss_if(must_run, Guard("np.errstate"))
    if is_current:
        guards.miss_if(f"not {constant(is_current, 'is_current')}()", Guard("the current GPU"))
    _keep_distinct(guards)
    _guard_memory(region, alignment)

    script = guards.script.sibling()
    _guarded(script, guards.early)
    holds_interrupts = bool(program.written) or effects.has_calls
    saved = [(each.variable, script.let("state", _state_of(each))) for each in guards.generators]
    script.add("is_done, held = False, None" if saved or holds_interrupts else "pass")
    with ExitStack() as indents:
        if saved or holds_interrupts:
            indents.enter_context(script.block("try:"))
        _guarded(script, guards.late)
        inputs = [text if text.isidentifier() else script.let("input", text) for text in _inputs(region)]
        if program.written:
            script.add(f"held = {constant(interrupts.hold, 'hold')}()")
        outputs = _run(script, region, f"{constant(run, 'run')}({tuple_of(inputs)})")
        _results(script, region, inputs, outputs)
        script.add_all(effects.building)
        if holds_interrupts and not program.written:
            script.add(f"held = {constant(interrupts.hold, 'hold')}()")
        script.add_all([*(["is_done = True"] if saved else []), *effects.in_order, f"return {region.plan}"])
    if saved or holds_interrupts:
        with script.block("finally:"):
            for generator, (_, state) in reversed(list(zip(guards.generators, saved, strict=True))):
                script.add(f"if not is_done: {_restoring(generator, state)}")
            script.add(f"if held: {constant(interrupts.release, 'release')}()")
    return script.function()


def _guarded(script: Script, lines: Sequence[str]) -> None:
    if lines:
        with script.block("try:"):
            script.add_all(lines)
        script.add(f"except Exception: return {script.constant(GONE, 'GONE')}")


def _state_of(generator: Outside) -> str:
    """Python will draw again if the region does not finish, and must get the same numbers."""
    if type(generator.example) is np.random.Generator:
        return f"{generator.variable}.bit_generator.state"
    is_numpys = type(generator.example) is np.random.RandomState
    return f"{generator.variable}.{'get_state(legacy=False)' if is_numpys else 'getstate()'}"


def _restoring(generator: Outside, state: str) -> str:
    if type(generator.example) is np.random.Generator:
        return f"{generator.variable}.bit_generator.state = {state}"
    setter = "set_state" if type(generator.example) is np.random.RandomState else "setstate"
    return f"{generator.variable}.{setter}({state})"


def _sources(region: Region) -> list[LazyArray | None]:
    """For each input, the outside array that it is."""
    arrays = {id(lazy._value): lazy for lazy in region.trace.guards.arrays}
    return [arrays.get(id(array)) for array in region.inputs]


def _inputs(region: Region) -> list[str]:
    guards, program, texts = region.trace.guards, region.program, []
    exposed = program.written | {result.base for result in program.results}
    for position, (array, source) in enumerate(zip(region.inputs, _sources(region), strict=True)):
        if source is not None:
            texts.append(str(source._variable))
        elif id(array) in guards.numbers:
            number = guards.numbers[id(array)][1]
            is_ready = type(number.example) is type(array)
            texts.append(number.variable if is_ready else f"{guards.literal(type(array))}({number.variable})")
        else:  # all runs share a constant, so none may write to it or hand it out
            texts.append(guards.literal(array) + (".copy()" if position in exposed else ""))
    return texts


def _run(script: Script, region: Region, call: str) -> list[str]:
    failed = script.constant(FAILED_CHECK, "FAILED_CHECK")
    with script.block("try:"):
        outputs = script.unpack(["out"] * len(region.program.modules), call)
    errors = (
        (CheckFailed, MemoryError) if region.trace.has_handlers else CheckFailed
    )  # a handler may wait for the second
    script.add(f"except {script.constant(errors, 'errors')}: return {failed}")
    if region.program.checks:
        script.add(f"if {' or '.join(outputs[check.output] for check in region.program.checks)}: return {failed}")
    return outputs


def _results(script: Script, region: Region, inputs: list[str], outputs: list[str]) -> None:
    for position, result in enumerate(region.program.results):
        if result.views or result.kinds:
            assemble = script.constant(replace(region.program, results=(result,)).assemble, "assemble")
            value = f"{assemble}({tuple_of(inputs)}, {tuple_of(outputs)})[0]"
        else:
            unboxing = ".item()" if result.is_number else "[()]" if result.is_scalar else ""
            value = (inputs + outputs)[result.base] + unboxing
        script.add(f"result_{position} = {value}")


def _keep_distinct(guards: Guards) -> None:
    """An object that the region changes must not have become one that it took for another."""
    objects = [each for each in guards.objects.values() if type(each) is Outside and not each.is_random]
    for kind in dict.fromkeys(type(each.example) for each in objects if each.stores or each.appended):
        alike = [each for each in objects if type(each.example) is kind]
        pairs = [pair for pair in itertools.combinations(alike, 2) if any(x.stores or x.appended for x in pair)]
        conditions = [f"{a.variable} is {b.variable}" for a, b in pairs]
        if len(pairs) > MAX_PAIRS:
            conditions = [f"len(set(map(id, {tuple_of(each.variable for each in alike)}))) != {len(alike)}"]
        if conditions:
            guards.miss_if(" or ".join(conditions), Guard("which objects are the same"))


def _guard_memory(region: Region, alignment: int) -> None:
    """Alignment, writeability and overlap, as the program's signature has them."""
    guards, program = region.trace.guards, region.program
    memories: dict[int, tuple[str, int, int, Any]] = {}  # an address in each, its offset, and the span from there
    for position, (lazy, fact) in enumerate(zip(_sources(region), program.graph.signature, strict=True)):
        if lazy is None or lazy._source is None or not lazy.size:
            continue
        variable, path, is_random = lazy._source.variable, lazy._source.path, lazy._source.is_random
        on_host = lazy._xp is np
        if position in program.written and on_host:
            writeable = Guard(f"whether {path} is writeable")
            guards.miss_if(f"not {variable}.flags.writeable", writeable, is_random=is_random)
        misaligned, may_overlap = Guard(f"the alignment of {path}"), bool(program.written) and not is_random
        if on_host and not (alignment or may_overlap or lazy.dtype.kind == "c"):
            guards.miss_if(f"not {variable}.flags.aligned", misaligned, is_random=is_random)
            continue
        address = f"{guards.literal(host_address)}({variable})" if on_host else f"{variable}.data.ptr"
        start, modulus = guards.let(address, "start", is_random), alignment or lazy.itemsize
        remainder = f"{start} % {modulus}"
        guards.miss_if(f"{remainder} != {fact.misalignment % modulus}", misaligned, remainder, is_random)
        if may_overlap:
            first, offset, lowest, highest = memories.get(fact.memory, (start, fact.layout.offset, 0, 0))
            low, high = layout_of(lazy._value, shift := fact.layout.offset - offset).span
            if is_symbolic(lazy.shape):  # it is contiguous, and overlaps no other
                memories[fact.memory] = start, offset, 0, guards.let(f"{variable}.nbytes", "bytes")
                continue
            memories[fact.memory] = first, offset, min(low, lowest), max(high, highest)
            if first != start:
                guards.miss_if(f"{start} - {first} != {shift}", Guard("how arrays overlap"), f"{start} - {first}")
    written = {program.graph.signature[position].memory for position in program.written}
    # The host's and a GPU's addresses never meet, so both go in one list.
    spans = [(start, low, high, memory in written) for memory, (start, _, low, high) in memories.items()]
    pairs = [(a, b) for a, b in itertools.combinations(spans, 2) if a[3] or b[3]]
    conditions = [f"{b[1]} - {a[2]} < {a[0]} - {b[0]} < {b[2]} - {a[1]}" for a, b in pairs]
    if len(pairs) > MAX_PAIRS:
        listed = ", ".join(f"({at} + {low}, {at} + {high}, {is_written})" for at, low, high, is_written in spans)
        conditions = [f"{guards.literal(_meets_a_written_span)}([{listed}])"]
    if conditions:
        guards.miss_if(" or ".join(conditions), Guard("which arrays overlap"))


def _meets_a_written_span(spans: list[tuple[int, int, bool]]) -> bool:
    end = written_end = 0
    for low, high, is_written in sorted(spans):
        if low < (end if is_written else written_end):
            return True
        end, written_end = max(end, high), high if is_written else written_end
    return False
