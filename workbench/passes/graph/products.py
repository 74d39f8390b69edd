"""Decide which matrix products get a generated kernel, and which stay with the library."""

from workbench.errors import FuseError
from workbench.ir.basics import FLOAT16, FLOAT32
from workbench.ir.graph import Builder, Graph
from workbench.ir.node import Node
from workbench.passes.framework import Context

# Our kernel saves a launch and a trip of the product through memory, since what follows it fuses. If it runs at
# half of cuBLAS's rate, an H100's data sheet puts the break-even near this many multiplications.
MAX_GENERATED = 2**31


def choose_products(graph: Graph, context: Context) -> set[str]:
    """The names of the products that the tensor cores get from us."""
    generate, library = (
        _products_behind(graph, context.settings.schedule.names(word)) for word in ("generate", "library")
    )
    chosen = set()
    for node in filter(_is_product, graph.nodes):
        a, b = node.args
        obstacle = (
            "it is not of float16"
            if a.dtype != FLOAT16 or not node.size or min(*a.shape[-2:], *b.shape[-2:]) < 2
            else None
        )
        obstacle = obstacle or (None if context.settings.target.has_tensor_cores else "this device has no `mma.sync`")
        if obstacle:
            if node in generate:
                raise FuseError(f"The step ('generate',) is refused for the product at {node.origin}: {obstacle}.")
        elif node in generate or (node not in library and node.size * _factors(node)[0][-1] <= MAX_GENERATED):
            chosen.add(node.name)
            context.remark(
                f"{node.name} gets a kernel of its own, on the tensor cores", node.origin, (node.name, ("library",))
            )
        else:
            why = "the schedule says so" if node in library else "it is large, and cuBLAS is faster at that"
            context.remark(f"{node.name} goes to the library: {why}", node.origin, (node.name, ("generate",)))
    return chosen


def _is_product(node: Node) -> bool:
    return node.op == "library" and node["function"] == "matmul"


def _products_behind(graph: Graph, names: set[str]) -> set[Node]:
    """A product often has no name, so it goes by that of any value that is computed from it."""
    wanted = {node for node in graph.nodes if node.name in names}
    for node in reversed(graph.nodes):
        if node in wanted and not _is_product(node):
            wanted.update(node.args)
    return set(filter(_is_product, wanted))


def _swapped(node: Node) -> tuple[bool, bool]:
    return dict(node["options"]).get("swapped", (False, False))


def _factors(node: Node) -> list[tuple[int, ...]]:
    shapes = zip((arg.shape for arg in node.args), _swapped(node), strict=True)
    return [(*shape[:-2], shape[-1], shape[-2]) if is_swapped else shape for shape, is_swapped in shapes]


def on_tensor_cores(build: Builder, node: Node) -> Node:
    rank = len(node.shape)
    axes = (*range(rank - 2), rank - 1, rank - 2)
    factors = [build.transpose(x, axes) if swapped else x for x, swapped in zip(node.args, _swapped(node), strict=True)]
    return build.cast(build.add("mma", factors, FLOAT32, node.shape), FLOAT16)
