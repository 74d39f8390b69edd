"""Keep a wide, cheap tensor from crossing between kernels: its readers compute it from its narrow operands.

`inline` leaves such a value for `recompute`, in the hope that its readers share a kernel. This is for when they do not.
"""

from dataclasses import replace

from workbench.ir.expr import Expr, Named, transform
from workbench.ir.simplify import instantiate
from workbench.ir.stages import READ_COST, Group, Item, Read, Stage, Stages
from workbench.passes.framework import Context
from workbench.schedule.context import Neighbours
from workbench.schedule.footprints import axes_at
from workbench.schedule.remat_cost import Verdict
from workbench.schedule.storage import without_unread


def narrow_boundaries(program: Stages, context: Context) -> Stages:
    neighbours, groups = Neighbours(program), list(program.groups)
    kept = context.settings.schedule.names("no_inline") | context.settings.schedule.computed_in_tiles
    for place, group in enumerate(program.groups):
        for stage in group.stages if isinstance(group, Group) else ():
            readers = sorted(neighbours.readers[stage.tensors[0]])
            if readers and stage.name not in kept and _is_better_copied(stage, place, readers, neighbours):
                for reader in readers:
                    groups[reader] = _with_formula(groups[reader], stage)
                text = f"{stage.name} is not stored: the kernels that need it compute it again, from narrower operands"
                context.remark(text, stage.origin)
    if tuple(groups) == program.groups:
        return program
    program = replace(program, groups=tuple(groups))
    program = program.map_kernels(lambda group: without_unread(group, program.stored))
    return replace(program, groups=tuple(g for g in program.groups if not isinstance(g, Group) or g.stages))


def _is_better_copied(stage: Stage, place: int, readers: list[int], neighbours: Neighbours) -> bool:
    program, tensor = neighbours.program, stage.tensors[0]
    streamed = sum(read.dtype.itemsize for read in stage.reads if read.tensor.size >= tensor.size)
    verdict = Verdict(stage, stage.cost - READ_COST * len(stage.reads), tensor.dtype.itemsize, streamed)
    if stage.reducer or not streamed or not verdict.pays or tensor in program.outputs or tensor.input:
        return False
    kernels = [program.groups[each] for each in (place, *readers)]
    plain = (isinstance(k, Group) and not k.is_product and not any(s.is_update for s in k.stages) for k in kernels)
    if not all(plain):
        return False
    is_plain = len(neighbours.writers[tensor]) == 1 and all(operand.input for operand in stage.operands)
    return is_plain and not neighbours.overwritten(stage, place, readers[-1])


def _with_formula(reader: Item, stage: Stage) -> Item:
    def formula(node: Expr) -> Expr:
        if not (isinstance(node, Read) and node.tensor is stage.tensors[0]):
            return node
        return Named(stage.name, stage.origin, instantiate(stage.body[0], axes_at(stage, node.index)), node.dtype)

    assert isinstance(reader, Group)
    return replace(reader, stages=tuple(each.map(lambda value: transform(value, formula)) for each in reader.stages))
