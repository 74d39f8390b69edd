"""Write out a short reduction over all pairs, such as a distance, term by term. Then it is a formula like any other.

A reduction that streams through memory is left alone, since its threads should read neighbouring terms.
"""

from dataclasses import replace

from workbench.ir.indices import number
from workbench.ir.simplify import instantiate
from workbench.ir.stages import MAX_KERNEL_COST, Stage, Stages
from workbench.passes.framework import Context

MAX_TERMS = 32
MIN_REUSE = 8  # how often each element of each operand has to be read


def write_out_short_sums(program: Stages, context: Context) -> Stages:
    def written_out(stage: Stage) -> Stage:
        if not (stage.reducer and _is_short(stage)):
            return stage
        (axis,) = stage.reduced
        total = stage.reducer.identity(stage.body[0].dtype)
        for term in range(axis.extent):
            total = stage.reducer.combine(total, (instantiate(stage.body[0], {axis: number(term)}),))
        context.remark(
            f"the {axis.extent} terms of {stage.name} are written out, since all pairs share them", stage.origin
        )
        return replace(stage, body=total, reducer=None, reduced=(), kind="map")

    return program.map_stages(written_out) if any(map(_is_short, program.stages)) else program


def _is_short(stage: Stage) -> bool:
    if stage.kind != "reduce" or len(stage.reduced) != 1 or len(stage.tensors) > 1:
        return False
    terms = stage.reduced[0].extent
    is_reused = bool(stage.reads) and all(read.tensor.size * MIN_REUSE <= stage.points for read in stage.reads)
    return is_reused and terms <= MAX_TERMS and terms * stage.cost <= MAX_KERNEL_COST // 2
