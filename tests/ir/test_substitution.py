"""CINN: replace a variable with an expression, and collect the indices at which a tensor is read."""

import random as stdlib_random
from dataclasses import replace

import pytest
from support import assert_same, check, random

import workbench as wb
from workbench.ir import For, If, Let, Load, Store, Var, call, indices_read, linear, number, replace_variables
from workbench.ir.basics import BOOL, INT64
from workbench.ir.expr import Call
from workbench.ir.indices import Below, Quotient, Remainder, Sum, shifted
from workbench.ir.loops import Allocate, Free
from workbench.ir.stages import Stage, Tensor
from workbench.ir.stmt import Buffer, Declare, Evaluate, PolyFor, VectorCopy
from workbench.ir.substitution import free_variables

A, B = (Buffer(name, INT64, 64, "global") for name in "AB")
S, T = Tensor("S", INT64, (8, 8)), Tensor("T", INT64, (8,))
i, j, k = (Var(name, 8) for name in "ijk")
THREE = number(3)

KINDS = {
    "Let": lambda e: Let(j, e),
    "Store": lambda e: Store(A[e], e),
    "Load": lambda e: Store(A[j], B[e]),
    "For": lambda e: For(j, "serial", (Store(A[j], e),)),
    "PolyFor": lambda e: PolyFor(j, e, Below(linear([(j, 1), (e, 1)]), 8), linear([(j, 1), (e, 2)]), "serial", ()),
    "IfThenElse": lambda e: If(Below(e, 5), (Store(A[e], j),), (Store(B[e], j),)),
    "stage": lambda e: Stage((T,), (j,), (j,), (S[j, e],), guard=Below(e, 5)),
    "Alloc": lambda e: Declare(A, e),
    "Alloc on the host": lambda e: Allocate(T, e),
    "Evaluate": lambda e: Evaluate(Call("prefetch", (A[e],), BOOL), 1),
    "vector copy": lambda e: VectorCopy(A[e], B[e], 4),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_statement_is_substituted_in(kind):
    result = replace_variables(KINDS[kind](i), {i: shifted(k, 1)})
    assert wb.ir.structurally_equal(result, KINDS[kind](shifted(k, 1)))
    assert not wb.ir.structurally_equal(result, KINDS[kind](i))


def test_free_passes_through_a_block():
    free = Free(T)
    assert replace_variables((free, Store(A[i], i)), {i: THREE})[0] is free


def test_a_loops_own_variable_is_renamed_by_a_variable_and_by_nothing_else():
    loop = For(i, "serial", (Store(A[i], i),))
    renamed = replace_variables(loop, {i: k})
    assert (renamed.var, renamed.body[0].target, renamed.body[0].value) == (k, A[k], k)
    assert replace_variables(loop, {i: THREE}).body[0].value is i
    with pytest.raises(wb.FuseError, match="another range"):
        replace_variables(loop, {i: Var("long", 9)})


def test_fault_loop_bounds_and_conditions_are_not_written_back():
    loop = replace_variables(KINDS["PolyFor"](i), {i: THREE})
    assert (loop.start, loop.condition, loop.step) == (THREE, Below(shifted(j, 3), 8), shifted(j, 6))
    assert replace_variables(KINDS["IfThenElse"](i), {i: k}).condition is Below(k, 5)


def test_fault_alloc_and_evaluate_are_skipped():
    declare, evaluate = replace_variables((KINDS["Alloc"](i), KINDS["Evaluate"](i)), {i: THREE})
    assert declare.fill is THREE and evaluate.call.args == (A[THREE],)


def test_fault_variables_match_by_name():
    namesake = Var("i", 8)
    assert replace_variables(S[i, namesake], {i: THREE}) is S[THREE, namesake]


def test_fault_shadowing_goes_wrong():
    before, _, after = replace_variables((Store(A[i], i), Let(i, shifted(i, 1)), Store(B[i], i)), {i: THREE})
    assert before.value is THREE and after.value is i


def test_fault_a_replacement_is_captured():
    loop = replace_variables(For(j, "serial", (Store(A[j], i),)), {i: shifted(j, 1)})
    assert loop.var is not j and (loop.body[0].target, loop.body[0].value) == (A[loop.var], shifted(j, 1))


@pytest.mark.parametrize("renames", [{j: i}, {i: k, j: k}])
def test_a_renaming_that_would_capture_is_refused(renames):
    with pytest.raises(wb.FuseError, match="captured"):
        replace_variables(For(i, "serial", (For(j, "serial", (Store(A[i], j),)),)), renames)


def test_fault_aimed_at_one_tensor_it_misses_the_index_after_an_inner_read():
    value = call("add", S[T[(i,)], i], T[(i,)])
    assert replace_variables(value, {i: k}, only_in=S) is call("add", S[T[(k,)], k], T[(i,)])
    assert replace_variables(value, {i: k}, only_in="T") is call("add", S[T[(k,)], i], T[(k,)])


def test_fault_the_collector_misses_loop_bounds():
    loop = PolyFor(j, A[i], call("less", j, A[k], dtype=BOOL), shifted(j, 1), "serial", (Store(A[THREE], A[j]),))
    assert indices_read(loop, A) == [(i,), (k,), (j,)]


def test_fault_the_collector_misses_an_inner_read():
    assert indices_read(A[A[i]], A) == [(i,), (A[i],)]
    assert indices_read(Store(A[A[i]], j), A) == [(i,)]


def test_both_take_whole_programs():
    def stencil(x):
        return wb.fori_loop(0, 2, lambda _, y: y + x[2:] + x[:-2], x[1:-1] * 1)

    c = wb.compile(stencil, random(40), target="sim", until="fuse")
    program = c["fuse"].after.ir
    assert len(indices_read(program, "x")) == 3

    @wb.compiler_pass("loops")
    def rename(program):
        loops = [s for launch in program.launches for s in wb.ir.statements(launch.body) if isinstance(s, For)]
        return replace_variables(program, {s.var: replace(s.var, name=f"my_{s.var.name}") for s in loops})

    c = check(stencil, random(40), target="sim", pipeline=wb.pipeline().insert(rename, after="unroll"))
    assert all("my_thread" in kernel.source for kernel in c.kernels)


def test_inlining_and_scheduling_substitute_in_the_default_pipeline():
    def slope(x):
        t = x * x
        return t[1:] - t[:-1]

    c = wb.compile(slope, random(4097))
    assert "x[i + 1]" in str(c["inline"].after) and "x[i + 1]" not in str(c["inline"].before)
    assert_same(c["inline"].after.run(), slope(random(4097)))


def value_of(node, scope):
    """A memory in which element n of every buffer holds 3 n + 1."""
    operands = [value_of(child, scope) for child in node.children[: 1 if isinstance(node, Load) else None]]
    match node:
        case Var():
            return scope[node]
        case Sum():
            return node.constant + sum(x * factor for x, (_, factor) in zip(operands, node.terms, strict=True))
        case Quotient() | Remainder():
            return divmod(operands[0], node.n)[isinstance(node, Remainder)]
        case Below():
            return operands[0] < node.n
    return operands[0] * 3 + 1


def stores_of(block, scope):
    for statement in block:
        match statement:
            case Let():
                scope = scope | {statement.var: value_of(statement.value, scope)}
            case Store():
                yield value_of(statement.target.index, scope), value_of(statement.value, scope)
            case If():
                yield from stores_of(
                    statement.body if value_of(statement.condition, scope) else statement.otherwise, scope
                )
            case For():
                for n in range(2):
                    yield from stores_of(statement.body, scope | {statement.var: n})
            case PolyFor():
                inside = scope | {statement.var: value_of(statement.start, scope)}
                for _ in range(2):
                    yield from stores_of(statement.body * value_of(statement.condition, inside), inside)
                    inside = inside | {statement.var: value_of(statement.step, inside)}


def random_index(rng, depth=2):
    if not depth or rng.random() < 0.3:
        return rng.choice([i, j, k])
    total = linear([(random_index(rng, depth - 1), rng.randint(-3, 3)) for _ in range(2)], rng.randint(0, 5))
    return rng.choice([total, Quotient(total, 3), Remainder(total, 5)])


def random_block(rng, depth=3):
    def statement():
        var, (a, b, c) = rng.choice([i, j, k]), (random_index(rng) for _ in range(3))
        match rng.randrange(5 if depth else 2):
            case 0:
                return Store(A[a], B[b])
            case 1:
                return Let(var, a)
            case 2:
                return For(var, "serial", random_block(rng, depth - 1))
            case 3:
                return PolyFor(var, a, Below(b, 6), c, "serial", random_block(rng, depth - 1))
        return If(Below(a, 4), random_block(rng, depth - 1), random_block(rng, depth - 1))

    return (*(statement() for _ in range(rng.randint(1, 3))), Store(A[i], linear([(j, 1), (k, 10)])))


def test_substitution_commutes_with_evaluation():
    rng, compared = stdlib_random.Random(0), 0
    for _ in range(150):
        block, scope = random_block(rng), {var: rng.randrange(8) for var in (i, j, k)}
        replacements = {var: random_index(rng) for var in rng.sample([i, j, k], rng.randint(1, 3))}
        try:
            result = replace_variables(block, replacements)
        except wb.FuseError:
            assert any(isinstance(new, Var) and old not in free_variables(block) for old, new in replacements.items())
            continue
        updated = scope | {var: value_of(value, scope) for var, value in replacements.items()}
        assert list(stores_of(result, scope)) == list(stores_of(block, updated))
        compared += 1
    assert compared > 120
