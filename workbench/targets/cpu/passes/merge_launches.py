"""Make one kernel of a loop of the user's and all the kernels inside it, so that a trip costs no Python.

    for i in range(1, n):                    launch loop(x, y):
      launch y(x, y, i):         becomes       for i in range(1, n):
        y[i] = y[i - 1] + x[i]                   y[i] = y[i - 1] + x[i]

Scalars become the kernel's own variables, and the arrays that live within one trip are allocated once, ahead of it. A
failed check leaves its number in `status`, and a long loop looks for Ctrl-C. A loop that calls a library stays with the
host. The loops inside it are merged, and so are the small kernels between two calls.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from workbench.ir.basics import BOOL, INT64, NOWHERE, Origin
from workbench.ir.context import WORKSPACE
from workbench.ir.expr import FALSE, Const, Expr, Var, cast, const, transform, walk
from workbench.ir.indices import ZERO, Remainder, Symbol, as_index, linear
from workbench.ir.loops import Allocate, HostStep, Launch, Loops, tensors_of
from workbench.ir.nest import PARALLEL
from workbench.ir.sizes import capacity, most, stop_at, symbols_in
from workbench.ir.stages import Bind, Check, LibraryCall, Nested, Swap, Tensor
from workbench.ir.stmt import (
    Body,
    Buffer,
    Comment,
    Declare,
    Exchange,
    For,
    If,
    Let,
    Load,
    Repeat,
    Return,
    Statement,
    Store,
)
from workbench.ir.traversal import expressions, map_exprs, map_loops, statements
from workbench.passes.framework import Context, compiler_pass
from workbench.targets.backend import operations
from workbench.targets.cpu.passes.place_scratch import STACK_BYTES

POOLED = "pooled"  # a parallel loop that the kernel itself hands to the pool of threads
MAX_RESERVED_BYTES = 2**30  # for an array whose size changes from trip to trip, which gets the most that it could need
MAX_INTERLEAVED = 2**15  # tasks, so that their arithmetic fits 32 bits
UNWATCHED_OPERATIONS = 10**7  # a loop with fewer in all does not look for Ctrl-C


@compiler_pass("loops", requires=["to_loops"], precedes=["plan_memory"], opt_level=2, whole_program=True)
def merge_launches(program: Loops, context: Context) -> Loops:
    return _merged(program, context)


def _merged(program: Loops, context: Context, is_in_loop: bool = False) -> Loops:
    plan: list[HostStep] = []
    for step in _with_runs_joined(program) if is_in_loop else program.plan:
        if isinstance(step, Launch) and any(map(_has_symbolic_rows, statements(step.body))):
            plan.append(replace(step, body=_pooled(step.body)))
        elif isinstance(step, Launch) and step.grid[0] > 1 and any(tensor.symbol for tensor in step.tensors):
            plan.append(replace(step, body=map_loops(step.body, PARALLEL, _interleaved)))
        elif not isinstance(step, Nested):
            plan.append(step)
        elif step.kind != "if" and not (obstacle := _obstacle(step)):
            plan += _Nest([step], step.tensors).steps("loop", step.origin)
            context.remark(f"this `{step.kind}` and the kernels in it become one kernel", step.origin)
        else:
            if step.kind != "if":
                context.remark(f"the host runs this `{step.kind}`: {obstacle}", step.origin)
            plan.append(step.map(partial(_merged, context=context, is_in_loop=is_in_loop or step.kind != "if")))
    return replace(program, plan=tuple(plan))


def _with_runs_joined(body: Loops) -> Iterator[HostStep]:
    def is_small(step: HostStep) -> bool:
        is_serial = isinstance(step, Launch) and not any(map(_is_parallel, statements(step.body)))
        return is_serial or isinstance(step, Allocate)

    for are_small, group in itertools.groupby(body.plan, is_small):
        run = list(group)
        launches = [step for step in run if isinstance(step, Launch)]
        if not (are_small and launches[1:]):
            yield from run
            continue
        others = [step for step in body.plan if step not in run and not isinstance(step, Allocate)]
        needed = {*body.outputs, *(t for step in others for t in tensors_of(step))}
        ahead = [step for step in run if isinstance(step, Allocate) and step.tensor in needed]
        written = [buffer.tensor for each in launches for buffer in each.written if buffer.tensor]
        yield from ahead
        yield from _Nest([step for step in run if step not in ahead], written).steps(launches[-1].name)


def _all_steps(plan: Sequence[HostStep]) -> list[HostStep]:
    return list(Loops((), tuple(plan), ()).all_steps)


def _defined_in(steps: Sequence[HostStep]) -> set[Symbol]:
    indices = {step.trips.index for step in steps if isinstance(step, Nested) and step.trips}
    return indices | {step.symbol for step in steps if isinstance(step, Bind)}


def _obstacle(nested: Nested[Loops]) -> str | None:
    own = _defined_in(steps := _all_steps([nested]))
    for step in steps:
        if isinstance(step, LibraryCall):
            return f"it calls the library's {step.function}"
        tensor = step.tensor if isinstance(step, Allocate) else None
        if tensor and own.intersection(symbols_in(tensor.shape)) and _reserved(tensor).nbytes > MAX_RESERVED_BYTES:
            return f"{tensor} could become too large to allocate once for all trips"
    return None


def _reserved(tensor: Tensor) -> Tensor:
    return Tensor(tensor.name, tensor.dtype, (math.prod(map(capacity, tensor.shape)),))


def _is_parallel(statement: Statement) -> bool:
    return isinstance(statement, For) and statement.kind == PARALLEL


def _has_symbolic_rows(statement: Statement) -> bool:
    return isinstance(statement, For) and statement.kind == PARALLEL and statement.stop is not None


def _interleaved(loop: For) -> Sequence[Statement]:
    """If only the first tasks have work, and one thread took them as its share, the others would idle."""
    count = loop.var.extent
    if count > MAX_INTERLEAVED:
        return [loop]
    turn, step = Var("turn", count), next(n for n in itertools.count(int(0.618 * count)) if math.gcd(n, count) == 1)
    return [replace(loop, var=turn, body=(Let(loop.var, Remainder(linear([(turn, step)]), count)), *loop.body))]


def _pooled(body: Body) -> Body:
    return map_loops(body, PARALLEL, lambda loop: [replace(loop, kind=POOLED)])


class _Nest:
    def __init__(self, plan: Sequence[HostStep], written: Collection[Tensor]) -> None:
        steps = _all_steps(plan)
        self._plan, self._written, self._own_symbols = plan, written, _defined_in(steps)
        self._launches = [step for step in steps if isinstance(step, Launch)]
        self._inner = {step.tensor for step in steps if isinstance(step, Allocate)}
        self._swapped = {tensor for step in steps if isinstance(step, Swap) for tensor in step.tensors}
        # A parallel loop gets a copy of the kernel's variables, so what it writes or indexes has to be in memory.
        shared = (each for each in self._launches if any(map(_is_parallel, statements(each.body))))
        self._shared = {b.tensor for each in shared for b in each.parameters if b.size > 1 or b in each.written}
        self._buffers: dict[Tensor, Buffer] = {}
        self._parameters: list[Buffer] = []
        self._heads = {step.origin for step in steps if isinstance(step, Nested)}
        self._ahead: list[HostStep] = []
        self._entry: list[Statement] = []
        self._exit: list[Statement] = []
        self._failures: list[tuple[type[Exception], str]] = []
        self._status = Buffer("status", INT64, 1, "global", 1, Tensor("status", INT64, ()))

    def steps(self, name: str, origin: Origin = NOWHERE) -> list[HostStep]:
        body = self._statements(self._plan)
        outer = [
            each for each in symbols_in(tuple(expressions((*self._entry, *body)))) if each not in self._own_symbols
        ]
        self._parameters += [Buffer(each.name, INT64, 1, "argument", 1, Tensor.argument_for(each)) for each in outer]
        checks: list[HostStep] = []
        if self._failures and (status := self._status.tensor):
            self._parameters.append(self._status)
            self._ahead.append(Allocate(status, WORKSPACE))
            self._entry.append(Store(self._status[ZERO], const(0, INT64)))
            checks.append(Check((status,), tuple(self._failures), origin))
        launch = Launch(
            name,
            tuple(self._parameters),
            (*self._entry, *body, *self._exit),
            positions=tuple(position for each in self._launches for position in each.positions),
            lane_loops=tuple(lane for each in self._launches for lane in each.lane_loops),
        )
        return [*self._ahead, launch, *checks]

    def _statements(self, plan: Sequence[HostStep]) -> Body:
        return _declared_where_set([statement for step in plan for statement in self._step(step)])

    def _step(self, step: HostStep) -> Sequence[Statement]:
        match step:
            case Allocate() if (buffer := self._buffer(step.tensor)).space == "local":
                return [Declare(buffer, const(0, buffer.dtype) if buffer.is_scalar else None)]
            case Launch():
                body = tuple(s for s in step.body if not (isinstance(s, Comment) and s.origin in self._heads))
                return _pooled(map_exprs(body, lambda value: transform(value, self._redirected)))
            case Bind():
                return [Let(step.symbol, self._scalar(step.operands[0]), origin=step.origin)]  # type: ignore[arg-type]
            case Check():
                self._failures += step.failures
                failure = Store(self._status[ZERO], const(len(self._failures), INT64), origin=step.origin)
                return [If(self._scalar(step.operands[0]), (failure, Return()), origin=step.origin)]
            case Swap():
                return [Exchange(*(self._buffer(tensor)[ZERO] for tensor in step.tensors), origin=step.origin)]
            case Nested():
                return [*_comment(step.origin), self._control_flow(step)]
        return []

    def _control_flow(self, nested: Nested[Loops]) -> Statement:
        flag = cast(self._scalar(nested.flag), BOOL) if nested.flag else FALSE
        body, *others = (self._statements(each.plan) for each in nested.bodies)
        if nested.kind == "if":
            return If(flag, body, others[0], origin=nested.origin)
        work, trips = operations(body) + 1, nested.trips
        if trips is None:
            return Repeat(body, until=flag, work=work, origin=nested.origin)
        work = work if work * most(trips.count) > UNWATCHED_OPERATIONS else 0
        ends = as_index(trips.start), as_index(trips.stop), trips.step
        return Repeat(body, trips.index, *ends, flag, work, origin=nested.origin)

    def _scalar(self, tensor: Tensor) -> Load:
        return self._buffer(tensor)[ZERO]

    def _redirected(self, node: Expr) -> Expr:
        if isinstance(node, Load) and node.buffer.tensor:
            return replace(node, buffer=self._buffer(node.buffer.tensor))
        return node

    def _buffer(self, tensor: Tensor) -> Buffer:
        if tensor not in self._buffers:
            self._buffers[tensor] = self._inner_buffer(tensor) if tensor in self._inner else self._outer_buffer(tensor)
        return self._buffers[tensor]

    def _inner_buffer(self, tensor: Tensor) -> Buffer:
        reserved = _reserved(tensor)
        if reserved.nbytes <= STACK_BYTES and tensor not in self._shared and tensor not in self._swapped:
            return Buffer(tensor.name, tensor.dtype, reserved.size, "local")
        return self._temporary(reserved if self._own_symbols.intersection(symbols_in(tensor.shape)) else tensor)

    def _outer_buffer(self, tensor: Tensor) -> Buffer:
        """A scalar is worked on in a variable. An array that is swapped has to end up in its own memory."""
        outer = self._parameter(tensor)
        if tensor in self._swapped:
            own = self._temporary(Tensor(f"{tensor.name}_now", tensor.dtype, tensor.shape, tensor.order))
            self._entry.append(_copy(own, outer))
            self._exit.append(_copy(outer, own))
            return own
        if tensor.shape or outer.space == "argument" or tensor in self._shared:
            return outer
        own = Buffer(f"{tensor.name}_now", tensor.dtype, 1, "local")
        self._entry.append(Declare(own, outer[ZERO]))
        self._exit += [Store(outer[ZERO], own[ZERO])] if tensor in self._written else []
        return own

    def _temporary(self, tensor: Tensor) -> Buffer:
        self._ahead.append(Allocate(tensor, WORKSPACE))
        return self._parameter(tensor)

    def _parameter(self, tensor: Tensor) -> Buffer:
        space = "argument" if tensor.input and tensor.input.by_value else "global"
        self._parameters.append(Buffer(tensor.name, tensor.dtype, tensor.size, space, tensor.alignment, tensor))  # type: ignore[arg-type]
        return self._parameters[-1]


def _declared_where_set(body: list[Statement]) -> Body:
    """`double t = 0; ... t = a + b;` becomes `double t = a + b;`."""
    for declaration in [
        each for each in body if isinstance(each, Declare) and each.buffer.is_scalar and isinstance(each.fill, Const)
    ]:
        variable = declaration.buffer[ZERO]
        first = next((each for each in body if variable in expressions((each,))), None)
        if isinstance(first, Store) and first.target is variable and variable not in walk(first.value):
            body[body.index(first)] = Declare(declaration.buffer, first.value, origin=first.origin)
            body.remove(declaration)
    return tuple(body)


def _comment(origin: Origin) -> list[Statement]:
    return [Comment(str(origin), origin=origin)] if origin.line else []


def _copy(target: Buffer, source: Buffer) -> Statement:
    assert target.tensor
    count = math.prod(target.tensor.shape)
    element = Var("element", capacity(count))
    return For(element, "serial", (Store(target[element], source[element]),), stop_at(count))
