"""From a traced graph to something that runs, found again by the graph's structure."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from weakref import WeakKeyDictionary

from workbench.driver.executable import Executable, Report
from workbench.driver.pipeline import run_passes
from workbench.ir.graph import Graph
from workbench.ir.loops import Emitted
from workbench.passes.framework import Record, Settings
from workbench.targets.backend import Backend, Launcher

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
    records = tuple(run_passes(graph, settings))
    with _lock:
        _records[key] = records
        while len(_records) > MAX_GRAPHS:
            _records.popitem(last=False)
    return records


def loaded(emitted: Emitted, backend: Backend) -> Executable | None:
    with _lock:
        return _executables.get(emitted, {}).get(backend)


def load(
    emitted: Emitted,
    backend: Backend,
    settings: Settings,
    kernels: dict[str, Launcher] | None = None,
    report: Report = lambda done, total: None,
) -> Executable:
    """The parts of one run share their `kernels`, since a loop's differ only in names."""
    with _lock:
        known = _executables.setdefault(emitted, {})
    if backend not in known:
        known[backend] = Executable(emitted, backend, settings.fast_math, {} if kernels is None else kernels, report)
    return known[backend]
