"""A schedule in the user's hands: a step at a time, printed and pasted back, and refused where it is illegal."""

import ast

import numpy as np
import pytest
from fuzz.schedules import centre, product, riders, softmax, statistics, stencil_chain, update
from support import assert_computes, assert_same, check, cloned, plainly, precisely, random

import workbench as wb

HALF = np.float16


def transposed(x, y):
    return x.T + y


def blur(x):
    t = np.tanh(np.sin(x))
    s = t[2:, 1:-1] + t[:-2, 1:-1] + t[1:-1, 2:] + t[1:-1, :-2]
    return s[2:, 1:-1] - s[:-2, 1:-1] + s[1:-1, 2:] - s[1:-1, :-2]


# Each with a word that shows its tuned schedule to be of that kind.
KINDS = {
    "pointwise": ("vectorize", lambda x: x * 2, (33, 64)),
    "rows": ("cache", softmax, (9, 1024)),
    "odd rows": ("align", softmax, (67, 1031)),
    "short rows": ("cache", softmax, (1001, 7)),
    "cluster": ("cluster", softmax, (3, 131072)),
    "spread rows": ("rfactor", statistics, (2, 70_000)),
    "columns": ("rfactor", lambda x: x.sum(0), (2048, 64)),
    "recompute": ("recompute", centre, (4, 8192, HALF)),
    "in place": ("bind", update, (9, 130), (9, 130)),
    "riders": ("_finish", riders, (1024, 512), (1024, 512)),
    "transpose": ("swizzle", transposed, (131, 257), (257, 131)),
    "stencil": ("compute_at", blur, (132, 260)),
    "product": ("tensorize", product, (37, 96, HALF), (96, 40, HALF)),
    "nested": ("bind", lambda x: wb.fori_loop(0, 2, lambda i, y: softmax(y) + x, x), (5, 37)),
}


def case(kind):
    word, function, *types = KINDS[kind]
    args = [random(each[:2], *each[2:], seed=seed) for seed, each in enumerate(types)]
    c = wb.compile(function, *args, target="sim")
    assert word in repr(c.schedule)
    return c, function, args


def sources(c):
    return [kernel.source for kernel in c.kernels]


@pytest.mark.parametrize("kind", KINDS)
def test_a_printed_schedule_pastes_back_to_the_same_kernels(kind):
    c, function, args = case(kind)
    pasted = wb.compile(function, *args, target="sim", schedule=ast.literal_eval(repr(c.schedule)))
    assert sources(pasted) == sources(c) and pasted.schedule == c.schedule


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.sampled(2)
def test_every_prefix_of_a_tuned_schedule_is_legal_and_right(kind):
    c, function, args = case(kind)
    tuned, final, expected = c.schedule, sources(c), plainly(function, *cloned(args))
    # Half a schedule may add a row's terms one by one. So does NumPy, in Fortran's order.
    precise = precisely(function, *(x.copy("F") if kind.endswith("rows") else x for x in args))
    for count in range(tuned.length + 1):
        c.schedule = tuned.upto(count)
        if count == tuned.length // 2 or kind == "in place":  # to compile them all takes minutes
            assert_same(c.run(), expected, precise=precise)
    assert sources(c) == final


def test_no_steps_are_one_thread_and_each_step_shows_in_the_nest():
    c, _, _ = case("rows")
    tuned, nests = c.schedule, []
    for count in range(4):
        c.schedule = tuned.upto(count)
        nests.append(str(c.nests))
    assert len(set(nests)) == 4 and "Idx" not in nests[0]


THREADS = [("split", "j", 512, "a", "b"), ("bind", "b", "threadIdx.x")]
ILLEGAL = {
    "a reorder across a dependence": ({"out": [("reorder", "j", "i")]}, "across a dependence"),
    "a reduction on blocks": ({"out": [("bind", "j", "blockIdx.x")]}, "`rfactor` it first"),
    "too many threads": ({"out": [*THREADS, ("bind", "i", "threadIdx.y")]}, "4096 threads"),
    "too large a tile": ({"out": [("split", "i", 8, "a", "b"), ("cache", "x", "a")]}, "bytes of shared memory"),
    "too much shared memory": (
        {"out": [("bind", "i", "threadIdx.x"), ("cache", "e", "shared")]},
        "bytes of shared memory",
    ),
    "another program's kernel": ({"z": []}, "another program"),
    "another program's axis": ({"out": [("split", "k", 4, "a", "b")]}, "Unknown loop 'k'"),
    "another program's tensor": ({"z": [("no_inline",)]}, "'z'"),
    "another program's partner": ({"e": [("no_fuse", "z")]}, "'z'"),
    "not a schedule": ([("bind", "i", "blockIdx.x")], "maps each kernel's name"),
    "a step in place of a list": ({"out": ("bind", "i", "blockIdx.x")}, "a step is a tuple"),
    "a number for a name": ({"out": [("cache", 3)]}, "not an operand"),
    "a number for a partner": ({"e": [("fuse", 3)]}, "3"),
    "a name for a factor": ({"out": [("split", "j", "4", "a", "b")]}, "positive integer"),
    "fused and not": ({"e": [("fuse", "out"), ("no_fuse", "out")]}, "cannot be fused"),
    "inlined and not": ({"e": [("inline",), ("no_inline",)]}, "is refused"),
}


@pytest.mark.parametrize("fault", ILLEGAL)
def test_an_illegal_schedule_is_refused_and_the_compilation_stays_as_it_was(fault):
    schedule, reason = ILLEGAL[fault]
    c = wb.compile(softmax, random((8, 2048)), target="sim")
    before = c.schedule, sources(c), [str(step.after) for step in c.steps]
    with pytest.raises(wb.FuseError, match=reason) as refusal:
        c.schedule = schedule
    assert "failed" not in str(refusal.value)
    assert (c.schedule, sources(c), [str(step.after) for step in c.steps]) == before


def test_compute_at_is_refused_across_the_two_kernels_of_a_spread_reduction():
    def scaled_sums(x, w):
        scale = np.exp(w)
        return (x * scale[::-1, None]).sum(1) + scale[::-1]

    args, spread = (random((8, 64)), random(8)), [("split", "j", 8, "a", "b"), ("rfactor", "a")]
    with pytest.raises(wb.FuseError, match="reads it too"):
        wb.compile(scaled_sums, *args, schedule={"out": [*spread, ("compute_at", "scale", "i")]})
    with pytest.raises(wb.FuseError, match="partial results"):
        wb.compile(
            lambda x: x.sum(1), args[0], schedule={"out": spread, "out_finish": [("compute_at", "out_partial", "i")]}
        )


def test_a_factor_may_be_a_numpy_integer():
    c = wb.compile(softmax, random((8, 64)), schedule={"out": [("split", "j", np.int64(4), "a", "b")]})
    assert ast.literal_eval(repr(c.schedule)) == {"out": [("split", "j", 4, "a", "b")]}


def test_loops_may_be_named_as_tensors_and_keywords_are():
    steps = [("split", "j", 8, "x", "int"), ("split", "i", 2, "threadIdx", "e"), ("bind", "int", "threadIdx.x")]
    check(softmax, random((5, 37)), target="sim", schedule={"out": steps})


def test_one_fusion_or_inlining_can_be_forbidden_or_forced():
    def names(function, x, **decisions):
        c = check(function, x, target="sim", schedule={name: [step] for name, step in decisions.items()}, steps=False)
        pasted = wb.compile(function, x, target="sim", schedule=ast.literal_eval(repr(c.schedule)))
        assert sources(pasted) == sources(c)
        return [[stage.name for stage in kernel.stages] for kernel in c.nests.ir.kernels]

    x = random((5, 37))
    assert len(names(softmax, x, out=("no_fuse", "e_sum"))) == 2
    assert "e" not in names(softmax, x, e=("inline",))[0]
    assert ["edge"] in names(stencil_chain, random((8, 37)), edge=("no_inline",))

    def share(x):
        total = x.sum()
        return x / total

    long = np.abs(random(3_000_000))
    assert len(wb.compile(share, long).kernels) > 1 == len(names(share, long, out=("fuse", "total")))


def test_what_a_remark_offers_can_be_taken_up():
    for function, x in ((softmax, random((5, 37))), (stencil_chain, random((9, 12))), (blur, random((132, 260)))):
        offers = [remark.offer for step in wb.compile(function, x).steps for remark in step.remarks if remark.offer]
        assert offers
        for name, step in offers:
            c = wb.compile(function, x, schedule={name: [step]}, until="schedule")
            assert_computes(c["schedule"].after.run(), function, x)


@pytest.mark.parametrize("target", ["sim", "cpu"])
def test_a_tile_is_not_written_out_in_the_idle_iterations_of_a_ragged_split(target):
    # The idle iterations of one `outer` have the indices of the next, which the reorder has already run.
    steps = [("split", "i", 3, "outer", "inner"), ("split", "inner", 2, "high", "low")]
    steps += [("reorder", "high", "low", "outer", "j"), ("cache", "out", "outer")]
    check(lambda x: x * 2, random((9, 7)).copy()[:, :5], target=target, schedule={"out": steps})


@pytest.mark.parametrize("target", ["sim", "cpu"])
def test_a_tile_can_be_computed_from_a_tensor_of_another_rank(target):
    def picked(table, rows):
        values = table[rows]
        y = values * 2
        return y  # noqa: RET504 - the kernel takes this name

    schedule = {"values": [("no_inline",)], "y": [("compute_at", "values", "i")]}
    check(picked, random((9, 5)), np.array([3, -1, 0, 3]), target=target, schedule=schedule)
