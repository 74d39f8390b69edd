"""Check and time the tuner's candidates, on copies of the user's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

from workbench.bench import profile
from workbench.bench.benchmark import sample
from workbench.driver.executable import Executable, load
from workbench.driver.lowered import Lowered
from workbench.ir.basics import Array
from workbench.ir.interpret_graph import quietly, run_graph
from workbench.ir.loops import Allocate, Emitted
from workbench.ir.stages import LibraryCall
from workbench.runtime.arrays import copies
from workbench.targets.backend import operations

SAMPLE_SECONDS = 0.03
MAX_MORE_WORK = 16  # times the first schedule's. A running kernel cannot be stopped, so a hopeless one is not started
_TOLERANCE = {2: 2e-3, 4: 1e-5, 8: 1e-13}  # by the size of a float


@dataclass(frozen=True)
class Candidate:
    lowered: Lowered

    @property
    def emitted(self) -> Emitted:
        return self.lowered.emitted

    @property
    def code(self) -> tuple[object, ...]:
        """A key that is equal for schedules that come to the same kernels."""
        return tuple((source.shape, launch.grid, launch.block) for launch, source in self.emitted.sources.items())

    @property
    def work(self) -> int:
        return sum(operations(launch.body) for launch in self.emitted.sources)

    @property
    def library_calls(self) -> int:
        return sum(isinstance(step, LibraryCall) for step in self.emitted.loops.all_steps)


class Judge:
    """The reference is the traced graph, run by NumPy or CuPy. It stays on the device, where comparing is quick."""

    def __init__(self, first: Candidate, arrays: Sequence[Array]) -> None:
        program, backend = first.lowered.program, first.lowered.backend
        self._program, self._arrays, self._backend, self._first = program, arrays, backend, first
        self._expected = self._results(partial(run_graph, program.graph, xp=backend.xp))
        self._own = self._results(self._load(first))
        self._timed_on = self._inputs()

    def can_judge(self, candidate: Candidate) -> bool:
        """The simulator counts nothing in a library call."""
        is_comparable = not self._backend.simulated or candidate.library_calls == self._first.library_calls
        return is_comparable and candidate.work <= MAX_MORE_WORK * self._first.work

    def is_right(self, candidate: Candidate) -> bool:
        executable = self._load(candidate)
        # New memory often still holds the right answer of the run before.
        tensors = [step.tensor for step in candidate.emitted.loops.all_steps if isinstance(step, Allocate)]
        sizes = [tensor.nbytes for tensor in tensors if tensor in candidate.emitted.loops.outputs]

        def run(inputs: list[Array]) -> list[Array]:
            spoilt = [self._backend.xp.full(size, 0xFD, "uint8") for size in sizes]
            del spoilt
            return executable(inputs)

        with quietly():
            return all(map(partial(_agrees, self._backend.xp), self._results(run), self._expected, self._own))

    def microseconds(self, candidate: Candidate) -> float:
        if self._backend.simulated:
            return self._estimate(candidate) * 1e6
        return median(sample(partial(self._load(candidate), self._timed_on), self._backend, SAMPLE_SECONDS)) * 1e6

    def _estimate(self, candidate: Candidate) -> float:
        return sum(kernel.estimate[0] for kernel in profile.count(candidate.lowered, self._arrays))

    def _load(self, candidate: Candidate) -> Executable:
        return load(candidate.emitted, self._backend, candidate.lowered.settings)

    def _inputs(self) -> list[Array]:
        return copies(self._arrays, self._program.graph.signature, self._backend.xp)

    def _results(self, run: Any) -> list[Array]:
        inputs = self._inputs()
        results = [*run(inputs), *(inputs[i] for i in sorted(self._program.written))]
        return list(map(self._backend.xp.asarray, results))


def _agrees(xp: Any, result: Array, expected: Array, own: Array) -> bool:
    """Whether each element is the first schedule's `own`, or near the reference. Doubt only costs a candidate."""
    fine = (result == own) | (result == expected)
    if result.dtype.kind in "fc" and not fine.all():
        fine |= xp.isnan(result) & xp.isnan(expected)
        wide, tolerance = xp.promote_types(result.dtype, "float32"), _TOLERANCE[expected.real.dtype.itemsize]
        finite = xp.isfinite(expected) & xp.isfinite(own)
        expected = xp.where(finite, expected, 0).astype(wide)
        # A sum that cancels is as uncertain in one order as in another. The first schedule shows by how much.
        noise = xp.minimum(4 * abs(xp.where(finite, own, 0) - expected).max(), 100 * tolerance * abs(expected).max())
        fine |= finite & (abs(result - expected) <= tolerance * (abs(expected) + abs(expected).mean()) + noise)
    return bool(fine.all())
