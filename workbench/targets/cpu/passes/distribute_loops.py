"""Break a loop over lanes at what the C compiler cannot vectorise, so that it does all the rest.

That is a gather, or a strided store after a maths function, which get scalar loops, and a conversion of float16,
which has vector instructions that compilers do not find. Values cross each gap in small arrays, which mostly stay in
registers:

    for lane: y[lane] = f16(f32(x[lane]) * 2)     becomes     widen(wide, x)
                                                              for lane: t[lane] = wide[lane] * 2
                                                              narrow(y, t)

This is *loop distribution*, also called fission.
"""

from collections.abc import Sequence

from workbench.ir.basics import FLOAT16, FLOAT32, NOWHERE, DType
from workbench.ir.expr import TRUE, Call, Expr, Var, substitute, transform, variables, walk
from workbench.ir.indices import ZERO, Wrapped, stride
from workbench.ir.loops import Loops
from workbench.ir.simplify import instantiate
from workbench.ir.stmt import Buffer, Declare, Evaluate, For, Let, Load, Statement, Store, effect
from workbench.ir.traversal import expressions, map_loops, reads_memory
from workbench.passes.framework import Context, compiler_pass
from workbench.targets.cpu.passes.vectorize import LONG_OPS

MIN_LANES = 4
_EXACT = ("negative", "absolute", "maximum", "minimum")


@compiler_pass("loops", requires=["to_loops"], opt_level=2)
def distribute_loops(program: Loops, context: Context) -> Loops:
    return program.map_kernel_bodies(lambda launch: map_loops(launch.body, "vector", _distributed))


def _distributed(loop: For) -> Sequence[Statement]:
    is_straight = all(isinstance(statement, Let | Store | Evaluate) for statement in loop.body)
    has_obstacle = any(n.dtype == FLOAT16 or _is_gather(n) or _is_wave(n) for n in expressions(loop.body))
    is_long = any(isinstance(n, Call) and n.op in LONG_OPS for n in expressions(loop.body))
    scatters = is_long and any(isinstance(each, Store) and _is_strided(each.target, loop.var) for each in loop.body)
    is_worth_it = is_straight and (has_obstacle or scatters) and loop.var.extent >= MIN_LANES
    return _Distribution(loop.var, scatters).of(loop.body) if is_worth_it else [loop]


def _is_gather(node: Expr) -> bool:
    return isinstance(node, Load) and any(isinstance(each, Wrapped) for each in walk(node.index))


def _is_strided(node: Expr, lane: Var) -> bool:
    return isinstance(node, Load) and abs(stride(node.index, lane) or 0) > 1


def _is_wave(node: Expr) -> bool:
    """A sine or a cosine, which is quicker if a branch first finds that no lane has a huge angle."""
    return isinstance(node, Call) and node.op in ("sin", "cos") and node.dtype.char in "fd"


def _cast_from(node: Expr, source: DType, target: DType) -> Expr | None:
    is_cast = isinstance(node, Call) and node.op == "cast" and (node.args[0].dtype, node.dtype) == (source, target)
    return node.children[0] if is_cast else None


class _Distribution:
    def __init__(self, lane: Var, parts_strided: bool) -> None:
        self._lane, self._parts_strided, self._origin = lane, parts_strided, NOWHERE
        self._done: list[Statement] = []
        self._open: list[Statement] = []  # the body of the loop that is being gathered
        self._values: dict[Expr, Expr] = {}  # where each `let` is kept
        self._halves: set[Expr] = set()  # floats that came from float16

    def of(self, body: Sequence[Statement]) -> list[Statement]:
        for statement in body:
            self._origin = statement.origin
            exprs = {name: self._converted(value) for name, value in statement.exprs.items() if name != "target"}
            exprs |= {"target": substitute(statement.target, self._values)} if isinstance(statement, Store) else {}
            if isinstance(statement, Let):
                self._values[statement.var] = self._kept(exprs["value"], statement.var.name)
            elif isinstance(statement, Store) and self._is_run(exprs["target"]) and self._narrows(exprs["value"]):
                self._call("narrow", exprs["target"], self._in_array(exprs["value"].children[0], "t"))
            elif isinstance(statement, Store) and self._parts_strided and _is_strided(exprs["target"], self._lane):
                exprs["value"] = self._in_array(exprs["value"], f"{statement.target.buffer.name}_lanes")
                self._close()
                self._open.append(statement.with_fields(exprs))
                self._close("serial")
            else:
                self._open.append(statement.with_fields(exprs))
        self._close()
        return self._done

    def _converted(self, root: Expr) -> Expr:
        """The expression with each gather and each widening done ahead."""

        def rule(node: Expr) -> Expr:
            if isinstance(node, Wrapped) and self._lane not in variables(node):
                return self._ahead(Var("index", node.n), node)
            if isinstance(node, Wrapped):
                return Wrapped(self._in_array(node.operand, "index"), node.n)
            is_apart = _is_gather(node) or (self._parts_strided and _is_strided(node, self._lane))
            if isinstance(node, Load) and is_apart and self._lane in variables(node):
                self._close()
                gathered = self._in_array(node, f"{node.buffer.name}_gathered")
                self._close("serial")
                return gathered
            if isinstance(node, Call) and _is_wave(node) and self._lane in variables(node):
                angles, values = self._in_array(node.args[0], "angle"), self._declare(f"{node.op}_of", node.dtype)
                self._call(f"{node.op}_lanes", values, angles)
                return values
            narrow = _cast_from(node, FLOAT16, FLOAT32)
            if narrow is None or self._lane not in variables(narrow):
                return node
            if self._narrows(narrow) and self._is_half(narrow.children[0]):
                return narrow.children[0]
            if self._narrows(narrow):
                wide = self._in_array(narrow.children[0], "rounded", is_own=True)
                self._call("round_like_half", wide)
            else:
                source = self._in_array(narrow, "t")
                wide = self._declare(f"{source.buffer.name}_wide", FLOAT32)
                self._call("widen", wide, source)
            self._halves.add(wide)
            return wide

        return transform(substitute(root, self._values), rule)

    def _narrows(self, value: Expr) -> bool:
        return _cast_from(value, FLOAT32, FLOAT16) is not None

    def _is_half(self, wide: Expr) -> bool:
        """Whether rounding it would change nothing."""
        if isinstance(wide, Call) and wide.op in _EXACT:
            return all(map(self._is_half, wide.args))
        return wide in self._halves

    def _is_run(self, value: Expr) -> bool:
        """Whether the lanes are neighbours in an array."""
        if not isinstance(value, Load) or value.mask is not TRUE or stride(value.index, self._lane) != 1:
            return False
        return not reads_memory(value.index)

    def _kept(self, value: Expr, name: str) -> Expr:
        """The value of a `let`, where later loops find it. Memory may be written to by then."""
        if self._lane not in variables(value):
            return self._ahead(Var(name, 0, value.dtype), value)
        if self._narrows(value):
            wide, narrow = self._in_array(value.children[0], "t"), self._declare(name, FLOAT16)
            self._call("narrow", narrow, wide)
            return narrow
        declared = (each.buffer for each in self._done if isinstance(each, Declare))
        is_ours = isinstance(value, Load) and value.buffer in declared
        return value if is_ours else self._in_array(value, name, is_own=True)

    def _ahead(self, var: Var, value: Expr) -> Var:
        self._done.append(Let(var, value, origin=self._origin))
        return var

    def _in_array(self, value: Expr, name: str, is_own: bool = False) -> Load:
        if isinstance(value, Load) and self._is_run(value) and not is_own:
            return value
        self._open.append(Store(element := self._declare(name, value.dtype), value, origin=self._origin))
        return element

    def _declare(self, name: str, dtype: DType) -> Load:
        self._done.append(Declare(buffer := Buffer(name, dtype, self._lane.extent, "local")))
        return buffer[self._lane]

    def _call(self, function: str, *arrays: Expr) -> None:
        self._close()
        starts = [instantiate(each, {self._lane: ZERO}) for each in arrays]
        self._done.append(effect(f"{function}<{self._lane.extent}>", *starts, addresses=len(starts), outputs=1))

    def _close(self, kind: str = "vector") -> None:
        if self._open:
            self._done.append(For(self._lane, kind, tuple(self._open)))
        self._open = []
