"""The tensor dependency graph: which tensor is computed directly from which.

Tensors count by identity, so two of one name stay apart. Only direct edges are kept; `upstream` follows them.
"""

from bisect import bisect_right
from collections import defaultdict
from typing import TypeAlias

from workbench.ir.stages import Group, LibraryCall, Nested, Stage, Stages, Tensor

Step: TypeAlias = Stage | LibraryCall | Nested[Stages]


class Dependences:
    """Which steps of a program read and write each tensor: `readers` and `writers`, in order."""

    def __init__(self, program: Stages) -> None:
        self._outputs = set(program.outputs)
        steps: list[Step] = [s for g in program.groups for s in (g.all_stages if isinstance(g, Group) else [g])]
        self._place = {step: place for place, step in enumerate(steps)}
        self.writers: dict[Tensor, list[Step]] = {}
        self.readers: dict[Tensor, list[Step]] = {}
        self._writes: dict[object, list[int]] = defaultdict(list)  # by memory, since inputs may overlap
        for place, step in enumerate(steps):
            for tensor in step.operands:
                self.readers.setdefault(tensor, []).append(step)
            for tensor in step.tensors:
                self.writers.setdefault(tensor, []).append(step)
                self._writes[tensor.memory].append(place)
        self.reductions = {t for step in steps if isinstance(step, Stage) and step.reduced for t in step.tensors}

    def operands(self, tensor: Tensor) -> list[Tensor]:
        """What it is computed from directly."""
        return list(dict.fromkeys(operand for step in self.writers.get(tensor, []) for operand in step.operands))

    def upstream(self, tensor: Tensor) -> set[Tensor]:
        """What it is computed from, directly or not."""
        found: set[Tensor] = set()
        pending = self.operands(tensor)
        while pending:
            if (operand := pending.pop()) not in found:
                found.add(operand)
                pending += self.operands(operand)
        return found

    def pins(self, tensor: Tensor) -> str | None:
        """Why reads of a tensor cannot be replaced by its formula, whatever that would cost."""
        writer, *others = self.writers[tensor]
        readers = self.readers.get(tensor, [])
        if tensor in self._outputs:
            return "it is a result"
        if any(tensor in step.operands for step in (writer, *others)):
            return "it reads itself"
        if others or tensor.input:
            return "it has several writers" if others else "it is an input"
        for reader in readers:
            if isinstance(reader, LibraryCall):
                return f"the library's {reader.function} reads it"
            if isinstance(reader, Nested):
                return "a loop or a branch reads it"
            if reader.is_write_back:
                return f"it goes back into {reader.name}, whose old elements its formula may read"
            if reader.kind == "contraction":
                return "the tensor cores read it from memory"
        for operand in writer.operands:
            writes = self._writes[operand.memory]
            if (later := bisect_right(writes, self._place[writer])) < len(writes):
                # Its readers may be inlined in turn, though never as far as the writes to inputs, which come last.
                steps = readers if operand.input else self._downstream(tensor)
                if any(self._place[step] >= writes[later] for step in steps):
                    return f"its operand {operand.name} is overwritten before {tensor.name} is needed"
        return None

    def _downstream(self, tensor: Tensor) -> list[Step]:
        steps = list(self.readers.get(tensor, []))
        for step in steps:  # it grows
            steps += {reader for each in step.tensors for reader in self.readers.get(each, [])}.difference(steps)
        return steps
