"""`z[m] = f(z[m])`, for a cheap pointwise `f`, is `where(m, f(z), z)`.

That computes `f` of every element, and needs no list of the chosen positions. This is *predication*.
"""

from collections.abc import Sequence

from workbench.ir.basics import BOOL
from workbench.ir.graph import Builder
from workbench.ir.node import Node
from workbench.ir.ops import POINTWISE

MAX_COST = 48  # instructions for each element, which is about what NumPy takes to find the chosen ones


def predicated(build: Builder, scatter: Node) -> Node | None:
    x, value, *positions = scatter.args
    mask = _mask_of(positions)
    if mask is None or x.shape[0] != mask.size or len(value.shape) != len(x.shape):
        return None
    steps = _steps(value, mask, positions[0])
    if steps is None or sum(POINTWISE[node.op].cost for node in steps if node.kind == "pointwise") > MAX_COST:
        return None
    dense: dict[Node, Node] = {}
    for node in steps:
        shape = (mask.size, *node.shape[1:])
        if node.op == "gather":
            dense[node] = node.args[0]
        elif node.op == "broadcast":
            dense[node] = build.broadcast(node.args[0], shape)
        else:
            args = [dense.get(arg, arg) for arg in node.args]
            dense[node] = build.add(node.op, args, node.dtype, shape, **node.attrs)
    is_chosen = build.reshape(build.cast(mask, BOOL), (mask.size,) + (1,) * (len(x.shape) - 1))
    return build.pointwise("where", build.broadcast(is_chosen, x.shape), dense[value], x)


def _mask_of(indices: Sequence[Node]) -> Node | None:
    (index, *others) = indices
    return index.args[0] if not others and index.attrs.get("function") == "flatnonzero" else None


def _steps(value: Node, mask: Node, positions: Node) -> list[Node] | None:
    """The nodes that have a row for each chosen element, operands first. None if a row needs more than its element."""
    steps: dict[Node, None] = {}

    def visit(node: Node, depth: int = 0) -> bool:
        if node in steps or not node.shape:
            return True
        if depth > MAX_COST or node.shape[0] != positions.shape[0]:
            return False
        if node.op == "gather":
            is_own = _mask_of(node.args[1:]) is mask and node.args[0].shape[0] == mask.size
        elif node.op == "broadcast":
            is_own = len(node.args[0].shape) < len(node.shape) or node.args[0].shape[0] == 1
        else:
            is_own = node.kind == "pointwise" and all(visit(arg, depth + 1) for arg in node.args)
        steps[node] = None
        return is_own

    return list(steps) if visit(value) else None
