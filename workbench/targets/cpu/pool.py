"""The process's one pool of threads (pool.cpp), and how many threads it may use."""

import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path, PurePosixPath

from workbench.errors import FuseError
from workbench.runtime import toolchain

_MOST_THREADS = 1024
_pools: dict[None, "Pool"] = {}  # never emptied, since the workers run the library's code until the process ends


class Pool:
    """`parallel_for` and `scratch_buffer` are addresses of C functions, to hand to kernels."""

    def __init__(self) -> None:
        self.threads = thread_count()
        source = (files(__package__) / "pool.cpp").read_text("utf-8")
        library = toolchain.Library(toolchain.build(source, {}, toolchain.compiler(), optimise=True))
        if error := library.function("create_scratch_key", ctypes.c_int)():
            raise OSError(error, os.strerror(error))
        self.parallel_for = library.address("parallel_for")
        self.scratch_buffer = library.address("scratch_buffer")
        self._reset = library.function("reset", None, ctypes.c_long)
        self._reset(self.threads)


def pool() -> Pool:
    # Not a lock, which a fork could leave held. If two threads race here, both get the first one's pool.
    return _pools.get(None) or _pools.setdefault(None, Pool())


def _forget_workers() -> None:
    """The child of a fork has none of its parent's threads."""
    for inherited in _pools.values():
        inherited._reset(inherited.threads)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)


def thread_count() -> int:
    """FUSE_THREADS, or else the fewest that CPU affinity, a container's quota and OMP_NUM_THREADS allow."""
    if chosen := os.environ.get("FUSE_THREADS", "").strip():
        if not (chosen.isdecimal() and 1 <= int(chosen) <= _MOST_THREADS):
            raise FuseError(f"FUSE_THREADS is {chosen!r}. Set it to a number from 1 to {_MOST_THREADS}, or unset it.")
        return int(chosen)
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    # Dask and joblib set this in their workers, so that libraries do not each take every core.
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if shared.isdecimal() and int(shared):
        limits.append(int(shared))
    return min([*limits, *map(math.ceil, quotas())])


def quotas(root: Path = Path("/")) -> Iterator[float]:
    """How many cores' worth of time each control group around this process may use."""
    for folder in _control_groups(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # cgroup v2, then v1
            with suppress(OSError, ValueError):  # no limit is "max" or -1
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0 and period > 0:
                    yield quota / period


def _control_groups(root: Path) -> Iterator[Path]:
    """This process's groups and their ancestors. In a container, the top folder is often its own group."""
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                for mount in {controllers, controllers and "cpu"}:
                    yield from (root / "sys/fs/cgroup" / mount / part for part in (group, *group.parents))
