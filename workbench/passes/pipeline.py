"""The order of the passes, and the reasons for it."""

from collections.abc import Iterable, Iterator

from workbench.errors import FuseError, unknown
from workbench.passes.emit import emit
from workbench.passes.framework import IR, Pass, Record, Settings, run_pass
from workbench.passes.graph.cast_inplace import cast_inplace
from workbench.passes.graph.cse import cse
from workbench.passes.graph.dce import dce
from workbench.passes.graph.decompose import decompose
from workbench.passes.graph.fold_constants import fold_constants
from workbench.passes.graph.remove_inplace import remove_inplace
from workbench.passes.graph.simplify import simplify
from workbench.passes.loops.plan_memory import plan_memory
from workbench.passes.loops.simplify_indices import simplify_indices
from workbench.passes.loops.to_loops import to_loops
from workbench.passes.loops.unroll import unroll
from workbench.passes.loops.vectorize import vectorize
from workbench.passes.stages.fuse import fuse
from workbench.passes.stages.inline import inline
from workbench.passes.stages.schedule import schedule
from workbench.passes.stages.to_stages import to_stages

PIPELINE: tuple[Pass, ...] = (
    # Writes go first. While a value can change, no other pass may move, share or drop it.
    cast_inplace,
    remove_inplace,
    # Composite ops are opened before the clean-up, so that `mean` and `var` come to share a sum.
    decompose,
    fold_constants,
    simplify,
    cse,
    dce,  # last of its level, since the others leave behind the nodes that they bypass
    to_stages,
    # Inlining decides what is stored at all; fusion then decides which of the rest share a kernel.
    inline,
    fuse,
    schedule,
    to_loops,
    # Only a simplified index shows that neighbouring lanes touch neighbouring, aligned addresses.
    simplify_indices,
    vectorize,
    unroll,  # after `vectorize`, which looks for the loops over lanes
    plan_memory,
    emit,
)
PASSES = {a_pass.name: a_pass for a_pass in PIPELINE}
OPTIONAL = frozenset(a_pass.name for a_pass in PIPELINE if a_pass.optional)


def check_skip(names: Iterable[str]) -> frozenset[str]:
    skip = frozenset(names)
    for name in sorted(skip):
        if name not in PASSES:
            raise unknown("pass", name, PASSES)
        if name not in OPTIONAL:
            optional = ", ".join(each for each in PASSES if each in OPTIONAL)
            raise FuseError(f"Lowering needs the pass {name}. Those that can be skipped are: {optional}.")
    return skip


def remaining(done: Iterable[str], skip: frozenset[str]) -> list[Pass]:
    """The passes that come after those in `done`, which may also name passes from elsewhere."""
    order = list(PASSES)
    start = max((order.index(name) + 1 for name in done if name in PASSES), default=0)
    return [a_pass for a_pass in PIPELINE[start:] if a_pass.name not in skip]


def run_passes(passes: Iterable[Pass], ir: IR, settings: Settings) -> Iterator[Record]:
    for a_pass in passes:
        record = run_pass(a_pass, ir, settings)
        ir = record.after
        yield record
