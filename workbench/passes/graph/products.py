"""Decide how each matrix product is computed: as a multiplication and a sum, on a matrix unit, or by the library."""

from workbench.errors import FuseError, counted
from workbench.ir.array_ops.einsum import Expansion, Product
from workbench.ir.basics import FLOAT16, FLOAT32
from workbench.ir.graph import Builder, Graph, rewrite
from workbench.ir.node import Node
from workbench.ir.sizes import is_symbolic, typical
from workbench.passes.framework import Context
from workbench.passes.short_sums import CHEAPER_THAN_STORING

SMALL_PRODUCT = 32**3  # multiplications for one pair of matrices


def why_not_library(product: Product) -> str | None:
    """The reason to write it as a multiplication and a sum, which fuse with their neighbours."""
    dtype, (count, m, k, n) = product.dtype, map(typical, product[1:])
    if dtype.kind not in "fc":
        return "BLAS has no integers"
    if dtype == FLOAT16 and m >= 16 and n >= 8 and k >= 16 and count:  # it fills a fragment of a matrix unit
        return None
    if min(m, n) == 1:
        return "one side is a vector"
    if k <= CHEAPER_THAN_STORING:
        return f"its sums have only {counted(k, 'term')}"
    return "it is small" if m * n * k <= SMALL_PRODUCT or not count else None


def expanded(einsum: Node) -> list[Node]:
    """The nodes that `decompose` will put in its place, on a target with no matrix unit."""
    Expansion(build := Builder(), lambda product: not why_not_library(product)).of(einsum)
    return build.nodes


def open_einsums(graph: Graph, context: Context) -> Graph:
    def rule(build: Builder, node: Node) -> Node | None:
        def is_for_library(product: Product) -> bool:
            if why := why_not_library(product):
                context.remark(f"{node.name} becomes a multiplication and a sum: {why}", node.origin)
            return not why

        return Expansion(build, is_for_library).of(node) if node.op == "einsum" else None

    return rewrite(graph, rule) if any(node.op == "einsum" for node in graph.nodes) else graph


def choose_products(graph: Graph, context: Context) -> set[str]:
    """The names of the library's products that get a kernel of ours instead, on the tensor cores."""
    schedule, most, chosen = context.settings.schedule, context.settings.target.largest_generated_product, set()
    generate, library = (_products_behind(graph, schedule.names(word)) for word in ("generate", "library"))
    for node in filter(_is_product, graph.nodes):
        name, origin, (a, b) = node.name, node.origin, node.args
        is_fixed = node.size and not is_symbolic(a.shape + b.shape)
        is_half = a.dtype == FLOAT16 and is_fixed and min(*a.shape[-2:], *b.shape[-2:]) > 1
        if not (is_half and most):
            if node in generate:
                obstacle = "this device has no `mma.sync`" if is_half else "it is not of float16"
                raise FuseError(f"The step ('generate',) is refused for the product at {origin}: {obstacle}.")
        elif node in generate or (node not in library and _gains_from_a_kernel(node, most)):
            chosen.add(name)
            context.remark(f"{name} gets a kernel of its own, on the tensor cores", origin, (name, ("library",)))
        else:
            why = "the schedule says so" if node in library else "it is large, and the library is faster at that"
            context.remark(f"{name} goes to the library: {why}", origin, (name, ("generate",)))
    return chosen


def _gains_from_a_kernel(product: Node, most: int) -> bool:
    """CuPy widens a batch of float16 matrices to float32, and so leaves the tensor cores idle at any size."""
    terms = product.args[0].shape[-2 if _swapped(product)[0] else -1]
    return len(product.shape) > 2 or product.size * terms <= most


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


def on_tensor_cores(build: Builder, node: Node) -> Node:
    rank = len(node.shape)
    axes = (*range(rank - 2), rank - 1, rank - 2)
    factors = [build.transpose(x, axes) if swapped else x for x, swapped in zip(node.args, _swapped(node), strict=True)]
    return build.cast(build.add("mma", factors, FLOAT32, node.shape), FLOAT16)
