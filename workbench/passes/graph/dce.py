"""Drop the values that no result depends on.

    >>> show(dce, lambda x: [np.exp(x), x + 1][1])
      graph(x: f32[8]):
    -   %1: f32[8] = exp(x)
        out: f32[8] = add(x, 1.0)
        return out

The other Graph passes only bypass nodes. This one sweeps up after them.
"""

from dataclasses import replace

from workbench.ir.graph import Graph, needed_by
from workbench.passes.framework import Context, compiler_pass


@compiler_pass("graph", requires=["remove_inplace"])
def dce(graph: Graph, context: Context) -> Graph:
    needed = needed_by(graph.roots)
    for node in graph.nodes:
        if node not in needed and node.op != "constant":
            context.remark(f"nothing uses {node.name}", node.origin)
    return replace(graph, nodes=tuple(node for node in graph.nodes if node in needed))
