"""From a traced graph to something that runs, found again by the graph's structure."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from weakref import WeakKeyDictionary

from workbench.ir.graph import Graph
from workbench.ir.loops import Emitted
from workbench.passes.framework import Record, Settings
from workbench.passes.pipeline import remaining, run_passes
from workbench.runtime.backends import Backend
from workbench.runtime.executable import Executable

MAX_GRAPHS = 64

_lock = threading.Lock()
_records: OrderedDict[Hashable, tuple[Record, ...]] = OrderedDict()
_executables: WeakKeyDictionary[Emitted, dict[Backend, Executable]] = WeakKeyDictionary()


def lower(graph: Graph, settings: Settings) -> tuple[Record, ...]:
    """The run of the whole pipeline. An equal graph gets the very same records."""
    key = graph.key(), settings
    with _lock:
        if key in _records:
            _records.move_to_end(key)
            return _records[key]
    records = tuple(run_passes(remaining((), settings.skip), graph, settings))
    with _lock:
        _records[key] = records
        while len(_records) > MAX_GRAPHS:
            _records.popitem(last=False)
    return records


def load(emitted: Emitted, backend: Backend, settings: Settings) -> Executable:
    with _lock:
        loaded = _executables.setdefault(emitted, {})
    if backend not in loaded:
        loaded[backend] = Executable(emitted, backend, settings.fast_math)
    return loaded[backend]
