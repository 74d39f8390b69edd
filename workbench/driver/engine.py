"""The caches between a traced graph and something that runs. A graph is found again by its structure."""

import threading
from weakref import WeakKeyDictionary

from cachetools import LRUCache, cached

from workbench.driver.executable import Executable
from workbench.driver.pipeline import run_passes
from workbench.ir.graph import Graph
from workbench.ir.loops import Emitted
from workbench.passes.framework import Record, Settings
from workbench.targets.backend import Backend, Launcher

MAX_GRAPHS = 64

_lock = threading.Lock()
_executables: WeakKeyDictionary[Emitted, dict[Backend, Executable]] = WeakKeyDictionary()


@cached(LRUCache(MAX_GRAPHS), key=lambda graph, settings: (graph.key(), settings), lock=_lock)
def lower(graph: Graph, settings: Settings) -> tuple[Record, ...]:
    """The run of the whole pipeline. An equal graph gets the very same records."""
    return tuple(run_passes(graph, settings))


def load(
    emitted: Emitted, backend: Backend, settings: Settings, kernels: dict[str, Launcher] | None = None
) -> Executable:
    """The parts of one run share their `kernels`, since a loop's differ only in names."""
    with _lock:
        known = _executables.setdefault(emitted, {})
    if backend not in known:
        known[backend] = Executable(emitted, backend, settings.fast_math, {} if kernels is None else kernels)
    return known[backend]
