"""Say where a pass failed: on which of its lines, and at which node."""

import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path

from workbench.ir.basics import BOOL, IllFormed, require
from workbench.ir.expr import Call, Expr, walk
from workbench.ir.loops import Launch, Loops
from workbench.ir.node import Node
from workbench.ir.ops import POINTWISE
from workbench.ir.stages import Group, LibraryCall, Nested, Stage, Stages
from workbench.ir.stmt import Statement
from workbench.ir.text import Printer, stage_lines
from workbench.ir.traversal import expressions

_OURS = str(Path(__file__).parent.parent)
_LIBRARIES = tuple(map(sysconfig.get_path, ("stdlib", "purelib")))


def inspect_closely(before: object, after: object) -> None:
    """Checks that take too long after every pass. Without them, a later pass would be blamed for a user's slip."""
    known = set(_calls(before))
    for node in (node for node in _calls(after) if node not in known):
        if node.op not in POINTWISE:  # a kernel may call any device function
            require(isinstance(after, Loops) or node.op in {each.op for each in known}, node.op, "is not a known op")
            continue
        dtypes = [arg.dtype for arg in node.args]
        is_mixed = len(set(dtypes)) > 1 and not (node.op == "ldexp" or POINTWISE[node.op].compute)
        fits = dtypes == [BOOL, node.dtype, node.dtype] if node.op == "where" else not is_mixed
        if not (fits and POINTWISE[node.op].gives(node.dtype, *dtypes)):
            raise IllFormed(f"{_text(node)}: {node.op} cannot give {node.dtype} from ({', '.join(map(str, dtypes))})")
    if isinstance(before, Stages) and isinstance(after, Stages):
        is_scheduled = any(kernel.nest for kernel in before.kernels)
        for kernel in after.kernels:
            require(kernel.nest or not is_scheduled, f"kernel {kernel.name}", "has no schedule, and that pass has run")
    if isinstance(after, Loops):
        written = {buffer.tensor for launch in after.launches for buffer in launch.written}
        written.update(t for step in after.plan if isinstance(step, LibraryCall | Nested) for t in step.tensors)
        for tensor in after.outputs:
            require(tensor in written or not tensor.size, tensor, "is returned, but never computed")


def _calls(program: object) -> Iterator[Call]:
    nodes: Iterator[Expr] = iter(())
    if isinstance(program, Stages):
        nodes = walk(*(value for kernel in program.kernels for stage in kernel.all_stages for value in stage.body))
    elif isinstance(program, Loops):
        nodes = expressions(tuple(statement for launch in program.launches for statement in launch.body))
    return (node for node in nodes if isinstance(node, Call))


def describe_failure(error: Exception) -> str:
    if isinstance(error, IllFormed):
        return f"it made ill-formed IR, at {error}"
    frames = list(traceback.walk_tb(error.__traceback__))
    users = [pair for pair in frames if not pair[0].f_code.co_filename.startswith(_OURS)]
    users = [pair for pair in users if not pair[0].f_code.co_filename.startswith(_LIBRARIES)] or users
    text = f"{type(error).__name__}: {error}".rstrip(".: ")
    if users:
        frame, line = users[-1]
        text += f", on line {line} of {frame.f_code.co_name}"
    # The node in hand is the first one among the variables of the innermost call that has any.
    held = (_text(value) for frame, _ in reversed(users or frames) for value in frame.f_locals.values())
    node = next(filter(None, held), None)
    return f"{text}, at `{node}`" if node else text


def _text(value: object) -> str | None:
    try:
        match value:
            case Node():
                return repr(value)
            case Stage():
                return stage_lines(value)[0]
            case Group() | Launch():
                return f"kernel {value.name}"
            case Statement():
                return Printer().head(value)
            case Expr():
                return Printer().expr(value)
    except Exception:  # the node may be too broken to print
        return type(value).__name__
    return None
