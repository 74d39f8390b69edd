"""The cpu target's threads. A process has one pool, so most of these tests start a process."""

import os
import textwrap

import pytest

from workbench import FuseError
from workbench.targets.cpu.pool import quotas, thread_count

PRELUDE = '''
import ctypes, os, threading, time
import numpy as np
from workbench.runtime import toolchain
from workbench.targets.cpu.pool import pool

TASKS = """
#define EXPORTED extern "C" __attribute__((visibility("default")))
EXPORTED void visit(long* visits, long first, long end) { while (first < end) visits[first++] += 1; }
"""
tasks = toolchain.Library(toolchain.build(TASKS, {}, toolchain.compiler(), optimise=False))
pointer, long = ctypes.c_void_p, ctypes.c_long
parallel_for = ctypes.CFUNCTYPE(None, pointer, pointer, long)(pool().parallel_for)
scratch_buffer = ctypes.CFUNCTYPE(pointer, long)(pool().scratch_buffer)

def visits_each_once(count):
    visits = np.zeros(count + 1, np.int64)
    parallel_for(tasks.address("visit"), visits.ctypes.data, count)
    return (visits[:-1] == 1).all() and visits[-1] == 0

def on_every_thread(function):
    """It ends only if all threads of the pool work at once, with the caller not holding the GIL."""
    barrier, results = threading.Barrier(pool().threads, timeout=60), []
    def task(_, first, end):
        barrier.wait()
        results.append(function())
    parallel_for(ctypes.CFUNCTYPE(None, pointer, long, long)(task), None, pool().threads)
    return results

def running_threads():
    return set(os.listdir("/proc/self/task"))
'''
on_linux = pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="it reads /proc")


@pytest.fixture
def check(python):
    return lambda script: python(PRELUDE + textwrap.dedent(script), FUSE_THREADS="3")


def test_sharing_work(check, compiler):
    check("""
        from concurrent.futures import ThreadPoolExecutor
        counts = [0, 1, 2, 3, 7, 100, 12345, 100_003] * 100
        assert all(map(visits_each_once, counts))
        with ThreadPoolExecutor(4) as callers:
            assert all(callers.map(visits_each_once, counts))
        time.sleep(0.01)  # the workers fall asleep
        assert len(set(on_every_thread(threading.get_ident))) == 3
        assert on_every_thread(lambda: visits_each_once(1000)) == [True] * 3  # a loop inside a loop

        buffers = on_every_thread(lambda: scratch_buffer(1000))
        assert len(set(buffers)) == 3 and all(address % 64 == 0 for address in buffers)
        assert set(on_every_thread(lambda: scratch_buffer(10))) == set(buffers)
        assert scratch_buffer(2**62) is None
        ctypes.memset(scratch_buffer(2**24), 1, 2**24)
    """)


@on_linux
def test_threads_start_when_needed_sleep_when_idle_and_give_back_their_buffers(check):
    check("""
        def eventually(holds):
            return any(holds() or time.sleep(0.01) for _ in range(6000))

        before = running_threads()
        assert visits_each_once(1) and running_threads() == before
        assert visits_each_once(2) and len(workers := running_threads() - before) == 2
        for worker in workers:
            assert eventually(lambda: open(f"/proc/self/task/{worker}/stat").read().split()[2] == "S")

        def is_mapped(address):
            ranges = (line.split()[0].split("-") for line in open("/proc/self/maps"))
            return any(int(low, 16) <= address < int(high, 16) for low, high in ranges)

        def use_a_buffer():
            global middle, was_mapped
            middle = scratch_buffer(2**28) + 2**27
            was_mapped = is_mapped(middle)

        (thread := threading.Thread(target=use_a_buffer)).start()
        thread.join()
        assert was_mapped and eventually(lambda: not is_mapped(middle))
    """)


def test_fork_and_exit_while_the_pool_is_busy(check):
    check("""
        def keep_busy(visits=np.zeros(10**6, np.int64)):
            while True:
                parallel_for(tasks.address("visit"), visits.ctypes.data, visits.size)

        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(5):
            assert visits_each_once(10**5)
            if not (child := os.fork()):
                os._exit(not (visits_each_once(10**5) and len(set(on_every_thread(threading.get_ident))) == 3))
            assert os.waitpid(child, 0)[1] == 0
    """)


@on_linux
def test_settings_and_affinity(monkeypatch):
    monkeypatch.delenv("FUSE_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("workbench.targets.cpu.pool.quotas", list)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)))
    assert thread_count() == 6
    monkeypatch.setattr("workbench.targets.cpu.pool.quotas", lambda: [8, 2.5])
    assert thread_count() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "2,1")
    assert thread_count() == 2
    monkeypatch.setenv("FUSE_THREADS", "7")
    assert thread_count() == 7


@pytest.mark.parametrize("setting", ["0", "-1", "many", "1.5", "99999"])
def test_a_bad_setting(monkeypatch, setting):
    monkeypatch.setenv("FUSE_THREADS", setting)
    with pytest.raises(FuseError, match="FUSE_THREADS"):
        thread_count()


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, {1.5}),
        ("0::/pod/box", {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "max 100000"}, {2}),
        ("3:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, {0.5}),
        ("3:cpu:/\n2:cpuset:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, set()),
        ("nonsense", {}, set()),
    ],
)
def test_container_quotas(tmp_path, membership, limits, expected):
    contents = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert set(quotas(tmp_path)) == expected
