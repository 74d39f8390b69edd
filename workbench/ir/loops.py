"""Loops: a host plan, and kernels made of loops, conditions, lets, loads, stores and barriers.

Memory is flat here: an element is a buffer and one index. Code generation only prints this IR.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, Self, TypeAlias

from workbench.ir.basics import BOOL, NOWHERE, DType, Origin, require
from workbench.ir.context import CURRENT_STREAM
from workbench.ir.expr import TRUE, Call, Expr, Var, walk
from workbench.ir.indices import ZERO, Below
from workbench.ir.lines import Line, Printable
from workbench.ir.nest import BLOCKS, PARALLEL, THREADS
from workbench.ir.stages import LibraryCall, Nested, Tensor

Space: TypeAlias = Literal["global", "argument", "shared", "local"]


@dataclass(frozen=True, eq=False, repr=False)
class Buffer:
    """Memory that a kernel can name. A local buffer of one element is a plain variable."""

    name: str
    dtype: DType
    size: int
    space: Space
    alignment: int = 1
    tensor: Tensor | None = None  # what the host passes for it

    def __getitem__(self, index: Expr) -> "Load":
        return Load(self, index, TRUE, self.dtype)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_scalar(self) -> bool:
        return self.space == "argument" or (self.space == "local" and self.size == 1)


@dataclass(frozen=True, eq=False, repr=False)
class Load(Expr):
    """Where `mask` is false, memory is not touched and the value is zero."""

    buffer: Buffer
    index: Expr
    mask: Expr
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.index, self.mask

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return Load(self.buffer, children[0], children[1], self.dtype)


@dataclass(frozen=True, eq=False)
class Statement:
    """Fields that hold expressions and blocks are found by their values, so one walk serves every kind."""

    origin: Origin = field(default=NOWHERE, kw_only=True)

    @cached_property
    def exprs(self) -> dict[str, Expr]:
        """The expressions that it evaluates or addresses. The variable that it binds is not one."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Expr) and name != "var"}

    @cached_property
    def blocks(self) -> dict[str, "Body"]:
        """The blocks directly inside it, by field."""
        return {name: value for name, value in vars(self).items() if isinstance(value, tuple)}

    def with_fields(self, fields: Mapping[str, Any]) -> Self:
        """A copy with other expressions or blocks, by field."""
        return replace(self, **fields) if fields else self

    def map_bodies(self, change: Callable[["Body"], "Body"]) -> Self:
        """With `change(block)` for each block directly inside it."""
        return self.with_fields({name: change(body) for name, body in self.blocks.items()})


Body: TypeAlias = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class For(Statement):
    """A loop over range(var.extent). Bound to blocks or threads, its iterations run side by side."""

    var: Var
    kind: str  # as in nest.Loop, or "unrolled"
    body: Body


@dataclass(frozen=True, eq=False)
class PolyFor(Statement):
    """C's loop: `for (var = start; condition; var = step)`."""

    var: Var
    start: Expr
    condition: Expr
    step: Expr
    kind: str
    body: Body


@dataclass(frozen=True, eq=False)
class If(Statement):
    """Runs `body` where `condition` holds, and `otherwise` elsewhere."""

    condition: Expr
    body: Body
    otherwise: Body = ()


@dataclass(frozen=True, eq=False)
class Let(Statement):
    """Binds `var` for the rest of the block."""

    var: Var
    value: Expr


@dataclass(frozen=True, eq=False)
class Declare(Statement):
    """Makes a local or shared buffer for the rest of the block. `fill` starts a scalar, or zeroes an array."""

    buffer: Buffer
    fill: Expr | None = None
    scratch: Expr | None = None  # if it is given, the array lies `offset` bytes into the thread's scratch buffer
    offset: int = 0


@dataclass(frozen=True, eq=False)
class Store(Statement):
    """Writes `value` to the element that `target` would load."""

    target: Load
    value: Expr
    atomic: str = ""  # "sum" or "max" combines the value with what is there


@dataclass(frozen=True, eq=False)
class VectorCopy(Statement):
    """Moves `lanes` neighbouring elements in one aligned access."""

    target: Load
    source: Load
    lanes: int


@dataclass(frozen=True, eq=False)
class Barrier(Statement):
    """Waits for all the threads of the block or, with `cluster`, of all the blocks of its cluster."""

    cluster: bool = False


@dataclass(frozen=True, eq=False)
class Evaluate(Statement):
    """Calls a device function for its effect. Its first operands are passed by address, and it writes to some."""

    call: Call
    addresses: int = 0
    outputs: int = 0  # the first of the addresses


@dataclass(frozen=True, eq=False)
class Comment(Statement):
    text: str


class Attribution:
    """Which of the user's lines each statement stands for, as a printer goes through a kernel.

    A loop or a barrier has no origin. It belongs to its phase, whose lines the latest comments name.
    """

    def __init__(self) -> None:
        self._phase: frozenset[Origin] = frozenset()
        self._follows_a_comment = False

    def __call__(self, statement: Statement) -> frozenset[Origin]:
        own = frozenset([statement.origin] if statement.origin.line else [])
        names_a_line = isinstance(statement, Comment) and bool(own)
        if names_a_line:
            self._phase = self._phase | own if self._follows_a_comment else own
        self._follows_a_comment = names_a_line
        return own or self._phase


def guarded(condition: Expr, body: Sequence[Statement]) -> Body:
    return tuple(body) if condition is TRUE or not body else (If(condition, tuple(body)),)


def scalar(buffer: Buffer) -> Load:
    return buffer[ZERO]


def written_elements(statement: Statement) -> list[Load]:
    """Where each write of a statement starts."""
    if isinstance(statement, Evaluate):
        return [arg for arg in statement.call.args[: statement.outputs] if isinstance(arg, Load)]
    return [statement.target] if isinstance(statement, Store | VectorCopy) else []


def statements(block: Body) -> Iterator[Statement]:
    """Every statement, nested ones included."""
    for statement in block:
        yield statement
        for inner in statement.blocks.values():
            yield from statements(inner)


def expressions(block: Body) -> Iterator[Expr]:
    """Every expression node, once."""
    return walk(*(expr for statement in statements(block) for expr in statement.exprs.values()))


def map_statements(block: Body, rule: Callable[[Statement], Sequence[Statement]]) -> Body:
    """Replace each statement, inner ones first, by those that `rule` returns."""
    result: list[Statement] = []
    for statement in block:
        result += rule(statement.map_bodies(partial(map_statements, rule=rule)))
    return tuple(result)


def map_exprs(block: Body, change: Callable[[Expr], Expr]) -> Body:
    """The block with `change(expr)` in place of each expression of its statements, nested ones too."""
    return map_statements(block, lambda s: [s.with_fields({name: change(e) for name, e in s.exprs.items()})])


@dataclass(frozen=True, eq=False, repr=False)
class Launch:
    """A kernel, at its place in the host plan."""

    name: str
    parameters: tuple[Buffer, ...]
    body: Body
    index_bits: int = 64
    # For the reader of the source: each axis of the stages in terms of the loops, and the loops over lanes.
    positions: tuple[tuple[str, Expr], ...] = ()
    lane_loops: tuple[Var, ...] = ()
    stream: Expr = CURRENT_STREAM
    cluster: int = 1  # how many blocks along x run together

    def _extents(self, kinds: tuple[str, ...]) -> tuple[int, ...]:
        bound = {s.kind: s.var.extent for s in statements(self.body) if isinstance(s, For)}
        return tuple(bound.get(kind, 1) for kind in kinds)

    @cached_property
    def grid(self) -> tuple[int, ...]:
        """Where a loop is parallel, x counts its iterations."""
        x, *rest = self._extents(BLOCKS)
        return x * self._extents((PARALLEL,))[0], *rest

    @cached_property
    def block(self) -> tuple[int, ...]:
        return self._extents(THREADS)

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(buffer.tensor for buffer in self.parameters if buffer.tensor)

    @cached_property
    def written(self) -> frozenset[Buffer]:
        return frozenset(target.buffer for s in statements(self.body) for target in written_elements(s))

    @property
    def scratch_bytes(self) -> int:
        placed = (s for s in statements(self.body) if isinstance(s, Declare) and s.scratch)
        return max((s.offset + s.buffer.nbytes for s in placed), default=0)

    def declared_bytes(self, space: str) -> int:
        buffers = (s.buffer for s in statements(self.body) if isinstance(s, Declare))
        return sum(buffer.nbytes for buffer in buffers if buffer.space == space)


@dataclass(frozen=True, eq=False)
class Allocate:
    """A result gets memory of its own. What lives only between two kernels comes from a workspace."""

    tensor: Tensor
    workspace: Expr | None = None


@dataclass(frozen=True, eq=False)
class Free:
    tensor: Tensor


HostStep: TypeAlias = Allocate | Launch | LibraryCall | Nested["Loops"] | Let | Free


def tensors_of(step: HostStep) -> tuple[Tensor, ...]:
    if isinstance(step, Allocate | Free):
        return (step.tensor,)
    if isinstance(step, Let):
        return ()
    return step.tensors if isinstance(step, Launch) else (*step.operands, *step.tensors)


@dataclass(frozen=True, eq=False, repr=False)
class Loops(Printable):
    """A program as the host's `plan`, whose launches hold the kernels' statements."""

    level: ClassVar[str] = "loops"

    inputs: tuple[Tensor, ...]
    plan: tuple[HostStep, ...]
    outputs: tuple[Tensor, ...]
    is_planned: bool = False  # whether it says when each tensor is allocated and freed

    @property
    def all_steps(self) -> Iterator[HostStep]:
        """Those of nested blocks too."""
        for step in self.plan:
            yield step
            for body in step.bodies if isinstance(step, Nested) else ():
                yield from body.all_steps

    @property
    def launches(self) -> list[Launch]:
        """Every kernel, in order."""
        return [step for step in self.all_steps if isinstance(step, Launch)]

    def map_bodies(self, change: Callable[["Loops"], "Loops"]) -> "Loops":
        """With `change(body)` for the body of each `wb.cond` and `wb.fori_loop`."""
        plan = tuple(step.map(change) if isinstance(step, Nested) else step for step in self.plan)
        return self if plan == self.plan else replace(self, plan=plan)

    def map_kernels(self, change: Callable[[Launch], Launch]) -> "Loops":
        """With `change(launch)` for each launch of this plan."""
        return replace(self, plan=tuple(change(s) if isinstance(s, Launch) else s for s in self.plan))

    def verify(self, bound: frozenset[Var] = frozenset()) -> None:
        """Raise an error that names the fault, if the program is ill-formed."""
        planned = self.is_planned
        live = set(self.inputs)
        for step in self.plan:
            context = step.stream if isinstance(step, Launch) else getattr(step, "workspace", None)
            require(not isinstance(context, Var) or context in bound, "plan", "uses a value before its `let`")
            if isinstance(step, Let):
                bound |= {step.var}
            for body in step.bodies if isinstance(step, Nested) else ():
                body.verify(bound)
            if isinstance(step, Allocate):
                live.add(step.tensor)
            if isinstance(step, LibraryCall | Nested):  # they bring their results with them
                live.update(step.tensors)
            for tensor in tensors_of(step):
                require(tensor in live or not planned, tensor, "is used while it is not allocated")
            if isinstance(step, Free):
                live.remove(step.tensor)
            if isinstance(step, Launch):
                require(math.prod(step.block) <= 1024, step.name, "has more than 1024 threads in a block")
                _verify_block(step.name, step.body, set(step.parameters), divergent=False)


def _verify_block(kernel: str, block: Body, outer: set[object], divergent: bool) -> None:
    scope = set(outer)
    for statement in block:
        loop = {statement.var} if isinstance(statement, For | PolyFor) else set()
        for node in walk(*statement.exprs.values()):
            used = node.buffer if isinstance(node, Load) else node
            if isinstance(used, Var | Buffer):
                require(used in scope or used in loop, kernel, f"uses {used.name} outside its scope")
        match statement:
            case Let():
                require(statement.var.dtype == statement.value.dtype, kernel, f"mistypes {statement.var.name}")
                scope.add(statement.var)
            case Declare():
                scope.add(statement.buffer)
            case Store(target=target):
                require(target.dtype == statement.value.dtype, kernel, f"mistypes {target.buffer.name}")
            case Barrier():
                require(not divergent, kernel, "has a barrier that some threads may not reach")
        for inner in statement.blocks.values():
            _verify_block(kernel, inner, scope | loop, divergent or isinstance(statement, If))


@dataclass(frozen=True)
class Source:
    """The text of one kernel."""

    name: str
    text: str
    shape: str  # equal for kernels that differ only in names and comments
    source_map: tuple[frozenset[Origin], ...] = field(default=(), compare=False)  # the user's lines, for each line
    helpers: frozenset[str] | None = field(default=None, compare=False)  # that it calls; unknown, if a user wrote it

    @property
    def lines(self) -> list[str]:
        pairs = itertools.zip_longest(self.text.split("\n"), self.source_map, fillvalue=())
        return [Line(str(text), origins) for text, origins in pairs]


@dataclass(frozen=True, eq=False, repr=False)
class Emitted(Printable):
    """A host plan with the source of each launch. Launches that differ only in names share one."""

    level: ClassVar[str] = "source"

    loops: Loops
    sources: dict[Launch, Source]

    def verify(self) -> None:
        require(list(self.sources) == self.loops.launches, "plan", "has a launch with no source")


def effect(function: str, *args: Expr, addresses: int = 0, outputs: int = 0) -> Evaluate:
    return Evaluate(Call(function, args, BOOL), addresses, outputs)


def index_conditions(block: Body) -> list[Below]:
    return [node for node in expressions(block) if isinstance(node, Below)]
