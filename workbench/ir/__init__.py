"""The three IRs. The names here are public, as `wb.ir`: they are what a pass of your own is written with."""

from workbench.ir import array_ops, text  # noqa: F401  (they register the ops and the printers)
from workbench.ir.cloner import clone
from workbench.ir.dependences import Dependences
from workbench.ir.expr import Call, Const, Var, call, const, transform, walk
from workbench.ir.graph import Graph, rewrite
from workbench.ir.indices import linear, number
from workbench.ir.loops import Loops
from workbench.ir.node import Node
from workbench.ir.stages import Read, Stage, Stages
from workbench.ir.stmt import For, If, Let, Load, Store
from workbench.ir.structure import structural_hash, structurally_equal
from workbench.ir.substitution import indices_read, replace_variables
from workbench.ir.traversal import map_exprs, map_statements, statements

__all__ = [
    "Call", "Const", "Dependences", "For", "Graph", "If", "Let", "Load", "Loops", "Node", "Read", "Stage", "Stages",
    "Store", "Var", "call", "clone", "const", "indices_read", "linear", "map_exprs", "map_statements", "number",
    "replace_variables", "rewrite", "statements", "structural_hash", "structurally_equal", "transform", "walk",
]  # fmt: skip
