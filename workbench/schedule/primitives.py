"""The schedule steps that reshape a loop nest. Each checks that it is legal, and returns a new nest."""

from dataclasses import replace

from workbench.errors import FuseError, unknown
from workbench.ir.expr import Expr, Var, substitute
from workbench.ir.indices import Below, Quotient, Remainder, linear, stride
from workbench.ir.nest import BLOCKS, THREADS, Loop, Nest
from workbench.ir.stages import Group


def naive(group: Group) -> Nest:
    """One thread runs a loop for each axis."""
    loops = [Loop(axis, False) for axis in group.rows] + [Loop(axis, True) for axis in group.reduced]
    return Nest(tuple(loops), {loop.var: loop.var for loop in loops})


def split(nest: Nest, axis: str, factor: int, outer: str, inner: str) -> Nest:
    """Cut a loop into pieces of `factor` iterations. A ragged last piece is guarded."""
    loop = serial_loop(nest, axis)
    if not isinstance(factor, int) or factor < 1:
        raise FuseError(f"the factor must be a positive integer, not {factor!r}")
    high, low = Var(outer, -(-loop.var.extent // factor)), Var(inner, factor)
    value = linear([(high, factor), (low, 1)])
    is_guarded = any(_stops_at_extent(guard, loop.var) for guard in nest.guards)
    nest = _replace_loops(nest, {loop.var: value}, [Loop(high, loop.reduces), Loop(low, loop.reduces)])
    ragged = (Below(value, loop.var.extent),) if loop.var.extent % factor and not is_guarded else ()
    return replace(nest, guards=nest.guards + ragged)


def _stops_at_extent(guard: Expr, var: Var) -> bool:
    """Whether a guard already fails once `var` passes its end. No term of a guard is negative."""
    return isinstance(guard, Below) and (stride(guard.operand, var) or 0) * var.extent >= guard.n


def merge(nest: Nest, outer: str, inner: str, merged: str) -> Nest:
    """Make one loop of two."""
    first, second = serial_loop(nest, outer), serial_loop(nest, inner)
    if first is second or first.reduces != second.reduces:
        raise FuseError("it takes two loops that both reduce, or two that both do not")
    var, n = Var(merged, first.var.extent * second.var.extent), second.var.extent
    values: dict[Var, Expr] = {first.var: Quotient(var, n), second.var: Remainder(var, n)}
    return _replace_loops(nest, values, [Loop(var, first.reduces)])


def reorder(nest: Nest, *axes: str) -> Nest:
    """Put these loops in this order, in the places that they hold now."""
    moved = [find_loop(nest, axis) for axis in axes]
    if len(set(axes)) != len(axes):
        raise FuseError("it names a loop twice")
    remaining = iter(moved)
    return replace(nest, loops=tuple(next(remaining) if loop in moved else loop for loop in nest.loops))


def bind(nest: Nest, axis: str, index: str) -> Nest:
    """Run a loop's iterations side by side, one for each block or thread."""
    if index not in BLOCKS + THREADS:
        raise unknown("index", index, BLOCKS + THREADS)
    if any(loop.kind == index for loop in nest.loops):
        raise FuseError(f"another loop is bound to {index}")
    if index in BLOCKS and find_loop(nest, axis).reduces:
        raise FuseError(f"{axis!r} reduces, and blocks cannot wait for each other; `rfactor` it first")
    return _mark(nest, axis, index)


def vectorize(nest: Nest, axis: str) -> Nest:
    """Let the innermost loop move its elements in one access, wherever they are aligned."""
    if find_loop(nest, axis).var.extent not in (2, 4, 8, 16):
        raise FuseError("a vector has 2, 4, 8 or 16 lanes; split the loop first")
    return _mark(nest, axis, "vector")


def unroll(nest: Nest, axis: str) -> Nest:
    """Ask for a loop to be written out."""
    if find_loop(nest, axis).var.extent > 256:
        raise FuseError("it would copy the body more than 256 times; split the loop first")
    return _mark(nest, axis, "unroll")


def find_loop(nest: Nest, axis: str) -> Loop:
    loops = {loop.var.name: loop for loop in nest.loops}
    if axis not in loops:
        raise unknown("loop", axis, loops)
    return loops[axis]


def serial_loop(nest: Nest, axis: str) -> Loop:
    loop = find_loop(nest, axis)
    if loop.kind != "serial":
        raise FuseError(f"{axis!r} is already a {loop.kind} loop")
    return loop


def _mark(nest: Nest, axis: str, kind: str) -> Nest:
    chosen = serial_loop(nest, axis)
    return replace(nest, loops=tuple(replace(loop, kind=kind) if loop is chosen else loop for loop in nest.loops))


def _replace_loops(nest: Nest, values: dict[Var, Expr], new: list[Loop]) -> Nest:
    """Put `new` where the first loop of `values` is, and express the old variables by the new ones."""
    first = next(iter(values))
    loops = [each for loop in nest.loops for each in (new if loop.var is first else [loop]) if each.var not in values]
    names = [loop.var.name for loop in loops]
    if len(set(names)) != len(names) or not all(isinstance(name, str) and name.isidentifier() for name in names):
        raise FuseError(f"each loop needs an identifier of its own for a name, and they would be {names}")
    bindings = {axis: substitute(value, values) for axis, value in nest.bindings.items()}
    return Nest(tuple(loops), bindings, tuple(substitute(guard, values) for guard in nest.guards))
