"""How many bytes a program must move to and from global memory."""

from collections import Counter

from workbench.ir.stages import Group, LibraryCall, Nested, Stages, Tensor


def bytes_moved(program: Stages, guesses_trips: bool = False) -> int:
    """Each kernel counts once for each element that it can touch, as if its caches were perfect.

    A loop that data may end counts one trip, which is all that is sure, unless a cost model asks for a guess.
    """
    total = 0
    for group in program.groups:
        touched: Counter[tuple[Tensor, str]] = Counter()
        if isinstance(group, LibraryCall):
            touched.update({(tensor, "read"): tensor.size for tensor in group.operands + group.tensors})
        elif isinstance(group, Nested):  # a choice counts as its larger branch
            trips = group.repeats if guesses_trips or not group.flag else 1
            total += trips * max(bytes_moved(body, guesses_trips) for body in group.bodies)
        elif isinstance(group, Group):
            for stage in group.all_stages:
                touched.update({(tensor, "written"): stage.points for tensor in stage.tensors})
                for read in stage.reads:
                    if read.tensor not in group.producers:
                        touched[read.tensor, "read"] += stage.points
        total += sum(min(n, t.size) * t.dtype.itemsize for (t, _), n in touched.items() if t in program.stored)
    return total
