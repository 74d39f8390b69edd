"""The checkers of lessons 7 to 10: threads, reductions, tiles and attention."""

import math
from typing import Any

import numpy as np

import workbench as wb
from workbench.course.exercises import Exercise, at_most, checker, require, require_same
from workbench.course.loops import stages_of
from workbench.driver.traffic import bytes_moved
from workbench.errors import counted


def _profiled(ex: Exercise, schedule: Any, threads: int, tolerance: float = 1e-4) -> tuple[wb.Compilation, Any]:
    c = ex.compile(schedule=schedule)
    for kernel in c.kernels[:1]:
        count = math.prod(kernel.block)
        require(count >= threads, f"A block has {counted(count, 'thread')}, and should have at least {threads}.")
    require_same(c.run(), ex.program(*ex.args), tolerance=tolerance)
    return c, c.profile()


def _near_floor(ex: Exercise, profile: Any, factor: float) -> str:
    floor = sum(array.nbytes for array in (*ex.args, ex.program(*ex.args)))
    return at_most("Bytes moved", int(profile.bytes_read.sum() + profile.bytes_written.sum()), int(factor * floor))


@checker("7a", "double", (128, 128))
def _coalesce(ex: Exercise, answer: Any) -> str:
    return _near_floor(ex, _profiled(ex, {"y": answer}, 128)[1], 1)


@checker("7b", "transpose", (128, 128))
def _through_a_tile(ex: Exercise, answer: Any) -> str:
    return _near_floor(ex, _profiled(ex, {"y": answer}, 128)[1], 1)


@checker("7c", "transpose", (128, 128))
def _no_conflicts(ex: Exercise, answer: Any) -> str:
    _, profile = _profiled(ex, {"y": answer}, 128)
    return f"{_near_floor(ex, profile, 1)} {at_most('Bank conflicts', int(profile.bank_conflicts.sum()), 0)}"


def _block_sums(source: str) -> Any:
    x, sums = np.arange(256, dtype=np.float32) % 17, np.zeros(2, np.float32)
    counters = wb.simulate(source, "total", 2, 128, [x, sums], timeout=2)
    require_same(sums, x.reshape(2, 128).sum(1), "x = arange(256) % 17")
    return counters


@checker("8a")
def _mend_the_race(ex: Exercise, answer: str) -> str:
    return f"No fault, and the sums are right. Barriers in each block: {_block_sums(answer).barriers // 2}."


@checker("8b")
def _by_shuffles(ex: Exercise, answer: str) -> str:
    counters = _block_sums(answer)
    at_most("Bytes read", counters.bytes_read, 1024)
    efficiency = counters.sector_efficiency
    require(efficiency > 0.9, f"Sector efficiency is {efficiency:.2f}. Let each thread read one element.")
    return at_most("Barriers in each block", counters.barriers // 2, 1)


@checker("8c", "total", (2**15,))
def _many_blocks(ex: Exercise, answer: Any) -> str:
    c, profile = _profiled(ex, {"y": answer}, 128, tolerance=1e-3)
    blocks = math.prod(c.kernels[0].grid)
    require(blocks >= 16, f"The first kernel has {counted(blocks, 'block')}, and should have at least 16.")
    return f"{blocks} blocks. {_near_floor(ex, profile, 1.05)}"


@checker("9a", "blur", (132, 256))
def _halo(ex: Exercise, answer: Any) -> str:
    return _near_floor(ex, _profiled(ex, {"y": answer}, 128)[1], 1.1)


@checker("9b", "product", (64, 64), (64, 64), dtype="float16")
def _tensorize(ex: Exercise, answer: Any) -> str:
    c, profile = _profiled(ex, {"y": answer}, 1, tolerance=2e-2)
    require("mma_m16n8k16" in c.kernels[0].source, "The kernel has 0 tensor-core instructions.")
    return f"It runs on the tensor cores. {at_most('Bank conflicts', int(profile.bank_conflicts.sum()), 0)}"


@checker("9c")
def _best_box(ex: Exercise, answer: tuple[int, int]) -> str:
    def reads(rows: int, columns: int) -> float:
        return round((rows + 8) * (columns + 2) / (rows * columns), 4)

    def size(rows: int, columns: int) -> int:
        return 4 * (rows + 8) * (columns + 2)

    boxes = [(2**a, 2**b) for a in range(12) for b in range(5, 12)]
    require(tuple(answer) in boxes, f"{answer} is not two powers of two, with at least 32 columns.")
    at_most("Bytes of shared memory", size(*answer), 20_000)
    return at_most("Reads for each result", reads(*answer), min(reads(*box) for box in boxes if size(*box) <= 20_000))


@checker("10a", "attention", (128, 64), (128, 64), (128, 64), dtype="float16")
def _one_graph(ex: Exercise, answer: Any) -> str:
    c = wb.compile(answer, *ex.args, target="sim", strict=True)
    kernels = at_most("Kernels", len(c.kernels), 3)
    for scale in 1, 8:
        q, k, v = ex.args
        q, k = q * np.float16(scale), np.sign(k) * np.float16(scale)
        given = f"q and k about {scale} in size"
        require(np.isfinite(result := c.run(q, k, v)).all(), f"With {given}, the result has NaN or infinities in it.")
        require_same(result, ex.program(q, k, v), given, tolerance=0.02 * scale**2)
    return f"{kernels} Bytes moved: {bytes_moved(stages_of(c)):,}."


@checker("10b", "softmax", (128, 128))
def _tune_softmax(ex: Exercise, answer: Any) -> str:
    _, profile = _profiled(ex, {"weights": answer}, 128)
    return f"{_near_floor(ex, profile, 1)} {at_most('Barriers', int(profile.barriers.sum()), 0)}"


@checker("10c")
def _count_mma(ex: Exercise, answer: int) -> str:
    needed, each = 2 * 128 * 128 * 64, 16 * 8 * 16
    made = f"{answer:,} instructions make {answer * each:,} multiplications"
    require(answer * each == needed, f"{made}, and the two products need {needed:,}.")
    return f"Each does the work of {each:,} multiply-adds."
