"""The schedule steps that decide how a value gets from one phase of a kernel to the next."""

from dataclasses import replace

from workbench.errors import FuseError
from workbench.ir.basics import Names
from workbench.ir.expr import Named, substitute, walk
from workbench.ir.phases import carried
from workbench.ir.stages import Group, Read, Stage, Tensor


def cacheable(group: Group) -> list[Read]:
    """The reads of memory that several phases make. Not gathers, whose indices may not be known so early."""
    from_memory = (read for read in carried(group) if read.tensor not in group.producers)
    return [read for read in from_memory if not any(isinstance(node, Read) for node in walk(*read.index))]


def cache(group: Group, names: Names, tensor: str) -> Group:
    """Load a thread's share of an operand into registers, once for all the phases that read it."""
    reads = [read for read in cacheable(group) if read.tensor.name == tensor]
    if not reads:
        raise FuseError(f"{tensor!r} is not an operand that several phases of this kernel read")
    stages, axes = list(group.stages), (*group.rows, *group.reduced)
    for read in reads:
        copy = Tensor(names.fresh(f"{tensor}_reg"), read.dtype, tuple(axis.extent for axis in axes))
        users = [i for i, stage in enumerate(stages) if read in stage.reads and not group.per_row(stage)]
        for i in users:
            stages[i] = stages[i].map(lambda e, values={read: copy[axes]}: substitute(e, values))  # type: ignore[misc]
        if users:
            user = stages[users[0]]
            stages.insert(users[0], Stage((copy,), axes, axes, (read,), user.origin, guard=user.guard))
    return replace(group, stages=tuple(stages))


def recompute(group: Group, tensor: str, stored: frozenset[Tensor]) -> Group:
    """Compute a value again in each phase that needs it, so that it holds no registers in between."""
    producer = next((stage for made, stage in group.producers.items() if made.name == tensor), None)
    if producer is None:
        raise FuseError(f"this kernel does not compute {tensor!r}; an input cannot be recomputed")
    if producer.reduced or group.per_row(producer):
        raise FuseError(f"{tensor!r} exists once for each row, and cannot be recomputed for each element")
    (target,), (formula,) = producer.targets, producer.body
    values = {target: Named(tensor, producer.origin, formula, target.dtype)}
    # A write-back stays a plain copy, so that no formula reads an input after it has been overwritten.
    stages = [s if s.is_write_back else s.map(lambda e: substitute(e, values)) for s in group.stages]
    needed = target.tensor in stored or any(target in stage.reads for stage in stages)
    return replace(group, stages=tuple(s for s in stages if needed or s.tensors != producer.tensors))
