"""A host plan as lines of Python. driver/host_code.py does the same for speed, and this for a reader."""

from collections.abc import Iterator, Mapping

from workbench.interop.export.text import comment, literal, python_name
from workbench.ir.basics import Names
from workbench.ir.lines import indented
from workbench.ir.loops import Allocate, Free, Launch, Loops
from workbench.ir.stages import LibraryCall, Nested, Tensor


def _block(lines: Iterator[str]) -> list[str]:
    return list(indented(indented(lines)))


class PlanWriter:
    def __init__(self, kernels: Mapping[Launch, str], names: Names) -> None:
        self._kernels, self._names = kernels, names

    def lines(self, program: Loops, variables: dict[Tensor, str]) -> Iterator[str]:
        """`variables` has those of the inputs, and gets the others. CuPy's pool serves as the workspace."""
        for step in program.plan:
            match step:
                case Allocate(tensor=tensor):
                    is_plain = _order(tensor) == tuple(range(len(tensor.shape)))
                    args = f'{tensor.shape}, "{tensor.dtype}"'
                    call = f"cp.empty({args})" if is_plain else f"_empty({args}, {_order(tensor)})"
                    yield f"{self._new(tensor, variables)} = {call}"
                case Launch():
                    args = ", ".join(variables[tensor] for tensor in step.tensors) + (
                        "," if len(step.tensors) == 1 else ""
                    )
                    yield f"{self._kernels[step]}({step.grid}, {step.block}, ({args}))"
                case Free():
                    yield f"del {variables[step.tensor]}"
                case LibraryCall():
                    yield from [comment(str(step.origin)), *self._library(step, variables)]
                case Nested():
                    yield from [comment(str(step.origin)), *self._nested(step, variables)]

    def _new(self, tensor: Tensor, variables: dict[Tensor, str]) -> str:
        variables[tensor] = self._names.fresh(python_name(tensor.name))
        return variables[tensor]

    def _library(self, call: LibraryCall, variables: dict[Tensor, str]) -> Iterator[str]:
        """As ir/library.py calls it, but a matrix that fails raises at once."""
        options = dict(call.options)
        arrays = [
            f"cp.asarray({variables[t]})" if t.input and t.input.by_value else variables[t] for t in call.operands
        ]
        swapped = options.pop("swapped", [False] * len(arrays))
        args = [x + (".swapaxes(-1, -2)" if is_swapped else "") for x, is_swapped in zip(arrays, swapped, strict=True)]
        raises = options.pop("marks_failure", False)
        args += [f"{name}={literal(value)}" for name, value in options.items()]
        value = f'cp.{call.function}({", ".join(args)}), "{call.result.dtype}", {_order(call.result)}'
        line = f"{self._new(call.result, variables)} = _dense({value}, {', '.join(arrays)})"
        yield from ['with cupyx.errstate(linalg="raise"):', f"    {line}"] if raises else [line]

    def _nested(self, block: Nested[Loops], variables: dict[Tensor, str]) -> Iterator[str]:
        operands = [variables[tensor] for tensor in block.operands]
        results = [self._new(tensor, variables) for tensor in block.tensors]

        def body(program: Loops, inputs: list[str]) -> Iterator[str]:
            own = dict(zip(program.inputs, inputs, strict=True))
            yield from self.lines(program, own)
            yield _assignment(results, [own[tensor] for tensor in program.outputs])

        if block.trips is None:
            yield from [f"if {operands[0]}:", *_block(body(block.bodies[0], operands[1:]))]
            yield from ["else:", *_block(body(block.bodies[1], operands[1:]))]
        else:
            index = self._names.fresh("i")
            yield _assignment(results, operands[: len(results)])
            yield f"for {index} in map(np.int64, {block.trips!r}):"
            yield from _block(body(block.bodies[0], [index, *results, *operands[len(results) :]]))


def _assignment(targets: list[str], values: list[str]) -> str:
    return f"{', '.join(targets)} = {', '.join(values)}" if targets else "pass"


def _order(tensor: Tensor) -> tuple[int, ...]:
    return tensor.order or tuple(range(len(tensor.shape)))
