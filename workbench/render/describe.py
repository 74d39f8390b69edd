"""Turn each IR into a picture, in the words of its printer."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TypeAlias

from workbench.ir import Graph, Loops, Node, Stages
from workbench.ir import text as ir_text
from workbench.ir.array_ops.views import slices
from workbench.ir.basics import type_text
from workbench.ir.lines import Line, lines_of, origins_of
from workbench.ir.loops import Emitted, HostStep, Launch, Source
from workbench.ir.sizes import is_symbolic
from workbench.ir.stages import Group, LibraryCall, Nested, Tensor
from workbench.ir.stmt import Body, Comment
from workbench.ir.text import Printer
from workbench.render.picture import Box, Kind, Picture

Drawable: TypeAlias = Graph | Stages | Loops | Emitted


@lru_cache(maxsize=8)  # what is after one pass is before the next
def picture_of(ir: Drawable) -> Picture:
    if isinstance(ir, Graph):
        return _graph(ir)
    if isinstance(ir, Stages):
        return _stages(ir)
    return _plan(ir, {}) if isinstance(ir, Loops) else _plan(ir.loops, ir.sources)


def _type(value: Node | Tensor) -> str:
    return type_text(value.dtype, value.shape)


def _input(value: Node | Tensor) -> Box:
    return Box("terminal", value.name, (value.name,), _type(value))


def _result(text: str) -> Box:
    return Box("terminal", text, (text,))


def _with_bodies(name: str, head: str, bodies: Sequence[Drawable]) -> Box:
    """A loop or a branch holds the text of its bodies."""
    parts = map(lines_of, bodies)
    nests = (
        _line("nest", first, tuple(_line("statement", Line(line[2:], origins_of(line))) for line in rest))
        for first, *rest in parts
    )
    return Box("launch", name, (head,), "", tuple(nests))


def _graph(graph: Graph) -> Picture:
    """Constants get no box: they are printed where they are used."""
    boxes = {node: _input(node) for node in graph.inputs}
    boxes |= {node: _operation(node) for node in graph.nodes if node.op != "constant"}
    uses = [(box, node.args) for node, box in boxes.items()]
    for write in graph.writes:
        uses.append((_result(f"write {write.target.name} <- {write.value.label}"), (write.target, write.value)))
    for output in graph.outputs:
        value = "" if output.name == output.value.label else f" = {output.value.label}"
        uses.append((_result(f"return {output.name}{value}"), (output.value,)))
    arrows = [(boxes[arg], box) for box, args in uses for arg in dict.fromkeys(args) if arg in boxes]
    return Picture(tuple(box for box, _ in uses), tuple(arrows))


def _operation(node: Node) -> Box:
    call = _subscript(node) if node.op == "slice" else node.call_text
    text = Line(call if node.kind == "inplace" else f"{node.name} = {call}", [node.origin])
    if node.bodies:
        return _with_bodies(node.name, text, node.bodies)
    if node.kind == "check":
        return Box("value", node.name, (Line(call, [node.origin]),), "check")
    if node.kind in ("multiple", "inplace"):
        return Box("value", node.name, (text,), "in place" if node.kind == "inplace" else "several results")
    return Box("view" if node.kind == "view" else "value", node.name, (text,), _type(node))


def _subscript(node: Node) -> str:
    """`x[:, 1:9]` takes a third of the width of the printer's call, and a stencil has many side by side."""
    if is_symbolic((node.shape, node["starts"], node.args[0].shape)):
        parts = zip(node["starts"], node["steps"], node.shape, strict=True)
        texts = (f"{start}:{start + n * step}{f':{step}' * (step != 1)}" for start, step, n in parts)
        return f"{node.args[0].label}[{', '.join(texts)}]"
    axes = []
    for each, size in zip(slices(node["starts"], node["steps"], node.shape), node.args[0].shape, strict=False):
        start = each.start if each.start or each.step < 0 else ""
        stop = each.stop if each.stop is not None and each.stop < size else ""
        axes.append(f"{start}:{stop}" if each.step == 1 else f"{start}:{stop}:{each.step}")
    return f"{node.args[0].label}[{', '.join(axes)}]"


def _stages(program: Stages) -> Picture:
    latest = {tensor: _input(tensor) for tensor in program.inputs}  # the box that last wrote each tensor
    boxes, arrows = list(latest.values()), list[tuple[Box, Box]]()

    def connected(box: Box, reads: tuple[Tensor, ...], writes: tuple[Tensor, ...] = ()) -> Box:
        arrows.extend((tail, box) for tail in dict.fromkeys(latest[tensor] for tensor in reads if tensor in latest))
        latest.update(dict.fromkeys(writes, box))
        return box

    for group in program.groups:
        if isinstance(group, LibraryCall):
            types = ", ".join(map(_type, group.tensors))
            call = Box("value", group.tensors[0].name, (ir_text.library_text(group),), types)
            boxes.append(connected(call, group.operands, group.tensors))
            continue
        if not isinstance(group, Group):
            text = ir_text.item_text(group)
            control = _with_bodies(text, text, group.bodies) if isinstance(group, Nested) else _line("value", text)
            boxes.append(connected(control, group.operands, group.tensors))
            continue
        children = list(_schedule(group))
        for stage in group.all_stages:
            lines = *ir_text.placement_lines(group, stage), *ir_text.stage_lines(stage)
            box = Box("value", stage.name, lines, ", ".join(map(_type, stage.tensors)))
            updated = stage.tensors if stage.is_scatter else ()
            children.append(connected(box, stage.operands + updated, stage.tensors))
        boxes.append(Box("kernel", f"kernel {group.name}", (f"kernel {group.name}",), "", tuple(children)))
    boxes += [connected(_result(f"return {tensor.name}"), (tensor,)) for tensor in program.outputs]
    return Picture(tuple(boxes), tuple(arrows))


def _schedule(group: Group) -> tuple[Box, ...]:
    """The loops that the schedule made, each inside the one before."""
    if not group.nest:
        return ()
    lines, depth = [line.strip() for line in ir_text.nest_lines(group.nest)], len(group.nest.loops)
    inner = tuple(_line("statement", line) for line in lines[depth:])
    for line in reversed(lines[:depth]):
        inner = (_line("nest", line, inner),)
    return inner


def _line(kind: Kind, text: str, children: tuple[Box, ...] = ()) -> Box:
    """A box for one line, whose first two words identify it well enough: `for step`, `launch y`."""
    return Box(kind, " ".join(text.replace("(", " ").replace("[", " ").split()[:2]), (text,), "", children)


def _plan(program: Loops, sources: Mapping[Launch, Source]) -> Picture:
    """The host's steps, in order."""
    start = Box("terminal", "plan", ("plan",), ir_text.tensors_text(program.inputs))
    end = _result(f"return {', '.join(tensor.name for tensor in program.outputs)}".rstrip())
    boxes = [start, *(_host_step(step, sources) for step in program.plan), end]
    return Picture(tuple(boxes), tuple(pairwise(boxes)))


def _host_step(step: HostStep, sources: Mapping[Launch, Source]) -> Box:
    if isinstance(step, Nested):
        steps = (tuple(_host_step(each, sources) for each in body.plan) for body in step.bodies)
        heads = (f"plan({ir_text.tensors_text(body.inputs)}):" for body in step.bodies)
        bodies = (_line("nest", head, inner) for head, inner in zip(heads, steps, strict=True))
        return _line("launch", ir_text.item_text(step), tuple(bodies))
    if not isinstance(step, Launch):
        return _line("value", ir_text.host_text(step))
    if step in sources:
        call = f"{sources[step].name}({', '.join(tensor.name for tensor in step.tensors)})"
        details = f"grid {step.grid}, block {step.block}", *(ir_text.tensors_text((tensor,)) for tensor in step.tensors)
        return _line("launch", f"launch {call}", tuple(_line("statement", text) for text in details))
    printer = Printer()
    for parameter in step.parameters:
        printer.name(parameter)
    return _line("launch", ir_text.host_text(step), tuple(_statements(printer, step.body)))


def _statements(printer: Printer, body: Body) -> Iterator[Box]:
    for statement in body:
        head = printer.head(statement)
        if not statement.bodies:
            yield _line("comment" if isinstance(statement, Comment) else "statement", head)
        for name, inner in statement.bodies.items():
            if inner or name != "otherwise":
                yield _line("nest", "else:" if name == "otherwise" else head, tuple(_statements(printer, inner)))
