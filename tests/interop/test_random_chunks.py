"""Random programs on randomly chunked arrays are refused, or give NumPy's results."""

import random

import numpy as np
import pytest
from frontend.interpreting import interpret
from fuzz.judge import assert_rounding
from fuzz.programs import Writer
from support import plainly

import workbench as wb

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")


def chunked(array, rng):
    def lengths(n):
        return tuple(np.diff([0, *sorted(rng.choices(range(n + 1), k=rng.choice([0, 0, 1, 2]))), n]).tolist())

    return da.from_array(array, tuple(map(lengths, array.shape)))


def runs_right(seed):
    """False if it was refused, or had nothing to cut."""
    rng = random.Random(seed)
    program = Writer(rng).program()
    function, inputs = program.instantiate()
    given = [chunked(inputs[0], rng), *(chunked(each, rng) if rng.random() < 0.5 else each for each in inputs[1:])]
    try:
        results = wb.fuse(function)(*given)
    except wb.FuseError as error:
        assert "cannot run chunk by chunk" in str(error), program
        return False
    pairs = zip(dask.compute(*results, scheduler="sync"), plainly(function, *program.instantiate()[1]), strict=True)
    for position, (got, want) in enumerate(pairs):
        where = f"{program.outputs[position]} of seed {seed}:\n{program}"
        if program.outputs[position] in program.inexact:
            assert (got.dtype, got.shape) == (want.dtype, want.shape), where
            assert_rounding(got, want, program, position, where)
        else:
            np.testing.assert_array_equal(got, want, err_msg=where, strict=True)
    return any(result.npartitions > 1 for result in results)


def test_random_programs(monkeypatch):
    monkeypatch.setattr("workbench.interop.dask.chunks.run_program", interpret)  # NumPy runs each chunk's graph
    assert sum(map(runs_right, range(100))) >= 5
