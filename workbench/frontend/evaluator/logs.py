"""A list that a loop or a branch only appends numbers to. They wait in an array, until the region has run."""

from types import CellType
from typing import Any

import numpy as np

from workbench.errors import FuseError
from workbench.frontend.evaluator.host import example_of
from workbench.frontend.evaluator.numbers import as_operand
from workbench.frontend.evaluator.storage import peek, store
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops import symbols
from workbench.frontend.numpy_ops.python_numbers import number_of
from workbench.frontend.trace import Log, Place, current_trace
from workbench.frontend.values import GraphBreak, Instance, Outside
from workbench.ir.basics import DTYPES
from workbench.ir.graph import Builder
from workbench.ir.layout import Layout

APPENDS_IN_A_TRIP = 4  # that there is room for. With more, a check fails, and Python runs the region
MAX_ITEMS = 2**24
_COUNT = "count"


def length_of(log: Log) -> Any:
    return peek(Place(log.counter, _COUNT))


def log_of(container: Any) -> Log | None:
    """What has been appended to it out of sight, if anything has."""
    logs = (log for log in current_trace().logs if log.container is container)
    return next((log for log in logs if o.is_lazy(length := length_of(log)) or length), None)


def takes_a_log(container: Any) -> bool:
    """Whether it is a list that a body cannot append to as usual."""
    trace, is_list = current_trace(), type(container.example if type(container) is Outside else container) is list
    is_older = bool(trace.scopes) and not any(id(container) in scope.young for scope in trace.scopes)
    return is_list and (is_older or log_of(container) is not None)


def append(container: Any, item: Any) -> None:
    trace = current_trace()
    is_number = item._is_scalar and not item._kinds if o.is_lazy(item) else o.is_number(example_of(item))
    kind = None if not is_number else item._type if o.is_lazy(item) else type(example_of(item))
    log = log_of(container)
    if kind is None or np.dtype(kind) not in DTYPES or (log and log.kind is not kind):
        stop = GraphBreak("it appends to a list something other than numbers of one type")
        stop.is_about_effects = True
        raise stop
    log = log or _log_for(container, kind, min(APPENDS_IN_A_TRIP * trace.most_trips + 64, MAX_ITEMS))
    count = length_of(log)
    if o.is_lazy(count):  # it only ever counts up from 0
        count = number_of(count._as_node(), (0, MAX_ITEMS))
    place = symbols.position(count, len(log.items), (FuseError, "A list has outgrown the room that it was given"))
    element = o.view(log.items, "slice", Layout.dense(log.items.dtype, (1,)), starts=(place,), steps=(1,))
    o.write("fill_", element, o.node(as_operand(item), log.items.dtype))
    store(log.counter, _COUNT, count + 1)


def _log_for(container: Any, kind: type, room: int) -> Log:
    trace = current_trace()
    for log in (each for each in trace.logs if each.container is container):
        if log.kind is kind and len(log.items) == room:
            return log
    node = Builder().add("empty", [], np.dtype(kind), (room,))
    trace.recording.ahead.append(node)
    trace.recording.names[node] = "appended"
    trace.logs.append(
        Log(container, kind, LazyArray(node, Layout.dense(node.dtype, node.shape), np), Instance(CellType, {_COUNT: 0}))
    )
    return trace.logs[-1]
