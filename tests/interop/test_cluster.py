"""Two worker processes on this machine. What they run is defined inside the tests, so that it travels by value."""

import os
import signal

import numpy as np
import pytest
from support import assert_same, random

import workbench as wb

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")

MEMORY_LIMIT = 500 * 2**20
LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module")
def client():
    # The scheduler serves HTTP even with no dashboard, and by default on a fixed port.
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": f"{LOOPBACK}:0"}}
    workers = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "memory_limit": MEMORY_LIMIT}
    with distributed.LocalCluster(host=LOOPBACK, **workers, **quiet) as cluster, distributed.Client(cluster) as client:
        yield client


def test_workers_run_a_function_from_a_notebook(client):
    notebook = {"__name__": "__main__", "np": np, "wb": wb, "w": random(6)}
    exec("@wb.fuse(target='cpu')\ndef scale(x):\n    return np.tanh(x) * w", notebook)
    x = random((12, 6))
    notebook["scale"](x)  # what it compiled here stays here
    assert_same(da.from_array(x, (6, -1)).map_blocks(notebook["scale"]).compute(), np.tanh(x) * notebook["w"])


def test_an_array_larger_than_memory_survives_the_end_of_a_worker(client, tmp_path):
    def normalise(x):
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)

    def rows(block_info):
        number, shape = block_info[None]["chunk-location"][0], block_info[None]["chunk-shape"]
        if number == 20 and not (ended := tmp_path / "ended").exists():
            ended.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return np.random.default_rng(number).random(shape, np.float32) * (number + 1)

    def errors(y, x):
        return np.abs(y - normalise(x)).max(1)

    workers = client.run(os.getpid).values()
    x = da.map_blocks(rows, chunks=((3000,) * 44 + (77,), (1024,)), meta=np.empty((0, 0), np.float32))
    assert x.nbytes > MEMORY_LIMIT
    worst = da.map_blocks(
        errors, wb.fuse(normalise, target="cpu", strict=True)(x), x, drop_axis=1, dtype=np.float32
    ).compute()
    assert worst.shape == (len(x),) and worst.max() < 1e-5
    assert int((tmp_path / "ended").read_text()) in workers
