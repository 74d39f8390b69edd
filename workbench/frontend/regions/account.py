"""What the front end asks of the compiler, and the record of what it then decided."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from workbench.driver.program import Break, Program
from workbench.driver.run import Part
from workbench.errors import FuseError
from workbench.frontend.guards import Guard
from workbench.frontend.recording import Operation
from workbench.frontend.regions.replay import Replay
from workbench.ir.basics import Array, Origin

FIRST_CREDIT = 2.0  # counted seconds of tracing and compiling that a function or a cell may take before it gains any
FIRST_COMPILATION = 3.0  # may take so many, since until then nothing can be gained
STEP_SECONDS, NODE_SECONDS = 3e-5, 1e-4  # of tracing


@dataclass(frozen=True)
class Kernels:
    run: Callable[..., list[Array]]
    part: Part
    count: int
    alignment: int  # how many bytes of an input's address they rely on
    is_current: Callable[[], bool] | None  # with several GPUs, whether theirs still is


@dataclass(frozen=True)
class Offer:
    """What compiling a program would cost and gain, in counted seconds."""

    numpy_seconds: float
    fused_seconds: float
    lowering_seconds: float  # which the offer itself took; 0 if it was refused before any pass ran
    compile_seconds: float  # which accepting it would take
    accept: Callable[[], Kernels]
    loss: str = ""  # why NumPy is better at it, if it is


class Compiler(Protocol):
    @property
    def is_strict(self) -> bool: ...

    @property
    def is_forced(self) -> bool:
        """Whether to compile whatever can be, at a loss too."""

    @property
    def is_watched(self) -> bool:
        """Whether the user has asked to see a cell's kernels."""

    def offer(
        self, program: Program, inputs: list[Array], operations: Sequence[Operation], runs_once: bool
    ) -> Offer: ...

    def stored_names(self, program: Program) -> set[str]:
        """Those of the tensors that its kernels keep in memory."""


@dataclass(eq=False)
class Account:
    """What the sites of one function or cell share."""

    compiler: Compiler
    sites: list["Decisions"] = field(default_factory=list)
    gain: float = 0.0  # counted seconds that the kernels have saved so far
    spent: float = 0.0  # counted seconds of tracing and compiling
    has_compiled: bool = False
    deciding_seconds: float = 0.0  # by the clock, and only to report
    refusal: FuseError | None = None  # of `strict`, which waits to see whether NumPy raises first

    @property
    def credit(self) -> float:
        """Only half of the gain may be spent, since it is an estimate."""
        return FIRST_CREDIT + self.gain / 2 - self.spent

    def can_pay(self, seconds: float) -> bool:
        return self.compiler.is_forced or seconds <= self.credit

    def pay(self, seconds: float) -> None:
        """What goes beyond the credit was earned in another way, so no debt is left."""
        self.spent += min(seconds, self.credit)

    def refuse_if_due(self) -> None:
        refusal, self.refusal = self.refusal, None
        if refusal:
            raise refusal


@dataclass(eq=False)
class Variant:
    """One decision, which holds while its guards do."""

    run: Replay
    guards: list[Guard]
    fallback: tuple[Any, ...]
    origin: Origin
    kind: Literal["compiled", "left to NumPy", "Python"]
    reason: str  # why it was compiled, or why not
    cut: Break | None
    is_notable: bool  # whether its cut is about an array, a block or a loop of array work
    runs: int = 0
    earlier_runs: int = 0  # in a cell's earlier runs
    failures: int = 0
    saving: float = 0.0  # counted seconds, on each run
    stored_bytes: int = 0
    kernels: Kernels | None = None
    given_up: tuple[str, ...] = ()
    spare_bytes: int = 0
    results: tuple[str, ...] = ()
    cost: float = 0.0  # counted seconds, of making it


class Decisions(Protocol):
    """Those of one site."""

    log: list[Variant]
    back_offs: dict[tuple[Origin, str], int]

    def restart(self) -> None: ...
