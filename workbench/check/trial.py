"""Run a program with one of its kernels replaced, and measure both kernels on the same arguments."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from workbench.bench import roofline
from workbench.bench.benchmark import sample
from workbench.bench.profile import flops_by_line
from workbench.bench.timings import statistics
from workbench.check.isolated_run import Job, run_apart
from workbench.driver.backends import HOST
from workbench.driver.executable import load
from workbench.driver.lowered import Lowered
from workbench.errors import FuseError
from workbench.ir.basics import Array
from workbench.ir.loops import Allocate, Emitted, Launch, Source, tensors_of
from workbench.ir.stages import Group
from workbench.ir.stmt import Let
from workbench.passes.framework import Settings
from workbench.runtime.arrays import copies, signature_of
from workbench.simulator import subset
from workbench.simulator.checked import load_checked
from workbench.simulator.subset import check_launch
from workbench.targets.backend import Backend

Row: TypeAlias = dict[str, Any]
Runner: TypeAlias = Callable[[Sequence[Array], bool], Row]  # launches once, and measures if it is asked to


@dataclass(frozen=True)
class Candidate:
    source: Source
    grid: tuple[int, ...]
    block: tuple[int, ...]


class Trial:
    """`emitted` runs like any other. The first launch of the new kernel fills `rows`."""

    def __init__(self, lowered: Lowered, launch: Launch, new: Candidate, timeout: float) -> None:
        old, settings, backend = lowered.emitted, lowered.settings, lowered.backend
        group = next((each for each in lowered.stages.kernels if each.name == launch.name), None)
        self.rows: dict[str, Row] = {}

        def runner(kernel: Candidate) -> Runner:
            if backend.simulated:
                return _on_simulator(kernel, group, timeout)
            if backend is HOST:
                return _on_cpu(kernel, launch, settings, timeout)
            return _on_gpu(kernel, launch, settings, backend)

        edited, generated = runner(new), runner(Candidate(old.sources[launch], launch.grid, launch.block))
        rows, unwritten = self.rows, _first_written(old, launch)

        def launcher(grid: object, block: object, args: Sequence[Array], *stream: object) -> None:
            spare = None if rows else copies(args, signature_of(args))
            for place in unwritten:  # new memory often still holds the right answer of the run before
                args[place][...] = _poison(args[place].dtype)
            row = edited(args, spare is not None)
            if spare is not None:
                rows.update(generated=generated(spare, True), edited=row)

        self.emitted = replace(old, sources=old.sources | {launch: new.source})
        self.executable = load(self.emitted, backend, settings, {new.source.shape: launcher})


def _first_written(emitted: Emitted, launch: Launch) -> list[int]:
    """The places of the arguments that hold nothing before the launch."""
    earlier: set[object] = set()
    for step in emitted.loops.all_steps:
        if step is launch:
            break
        earlier.update(() if isinstance(step, Allocate | Let) else tensors_of(step))
    written = {buffer.tensor for buffer in launch.written}
    return [i for i, t in enumerate(launch.tensors) if t in written and not t.input and t not in earlier]


def _poison(dtype: np.dtype[Any]) -> Any:
    return np.nan if dtype.kind in "fc" else True if dtype.kind == "b" else np.iinfo(dtype).max // 3


def _on_simulator(kernel: Candidate, group: Group | None, timeout: float) -> Runner:
    text, name = kernel.source.text, kernel.source.name
    subset.check_subset(text)
    subset.check_with_nvrtc(text, name)
    checked = load_checked(text, name)

    def run(args: Sequence[Array], measure: bool) -> Row:
        start = time.perf_counter()
        counters = checked(kernel.grid, kernel.block, args, 0, timeout)
        times = statistics([time.perf_counter() - start])
        sizes = math.prod(kernel.grid), math.prod(kernel.block)
        seconds, _ = roofline.estimate(roofline.Work.of(*sizes, counters, flops_by_line(group).total(), group))
        return {**times, **counters, "estimated_us": seconds * 1e6}

    return run


def _on_cpu(kernel: Candidate, launch: Launch, settings: Settings, timeout: float) -> Runner:
    if kernel.block != launch.block or kernel.grid[1:] != (1, 1):
        raise FuseError("A CPU kernel has no blocks, and its grid is one number: the tasks that the threads share.")
    names = [buffer.name for buffer in launch.parameters]
    job = Job(kernel.source, names, kernel.grid[0], launch.scratch_bytes, settings.fast_math, timeout)
    return partial(run_apart, job)


def _on_gpu(kernel: Candidate, launch: Launch, settings: Settings, backend: Backend) -> Runner:
    """A GPU checks nothing, so what can be seen in the text is refused here."""
    text, name = kernel.source.text, kernel.source.name
    head = subset.head_of(text, name)
    check_launch(name, kernel.grid, kernel.block, 1, head.most_threads)
    if len(head.parameters) != len(launch.parameters):
        raise FuseError(f"{name} must keep the {len(launch.parameters)} parameters of the generated kernel.")
    if f".entry {name}(" not in settings.target.listing(kernel.source, "PTX", settings.fast_math):
        raise FuseError(f'{name} cannot be found by its name. Declare it `extern "C"`.')
    function = backend.load(kernel.source, launch, settings.fast_math)

    def run(args: Sequence[Array], measure: bool) -> Row:
        spare = tuple(copies(args, signature_of(args))) if measure else ()
        start = partial(backend.current_stream(), function, kernel.grid, kernel.block)
        start(tuple(args))
        return statistics(sample(lambda: start(spare), backend)) if measure else {}

    return run
