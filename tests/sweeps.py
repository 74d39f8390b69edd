"""Compare many spellings with NumPy. A case is a line of Python over named arrays."""

import ast
import itertools

import numpy as np
from support import assert_computes, assert_same, check, cloned, plainly, precisely, random

import workbench as wb


def layouts(shape, dtype=np.float32, seed=0):
    """Arrays of one shape: in C order, in Fortran's, reversed with gaps, with rotated axes, and broadcast."""
    x, rotated = random(shape, dtype, seed), np.roll(range(len(shape)), 1)
    return {
        "C": x,
        "F": x.copy("F"),
        "strided": random([2 * n for n in shape], dtype, seed)[(slice(None, None, -2),) * len(shape)],
        "rotated": x.transpose(rotated).copy().transpose(np.argsort(rotated)),
        "broadcast": np.broadcast_to(x[:1], shape),
    }


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def function_of(cases, names, xp=np):
    """A function of the arrays `names` that runs the cases, and returns the value of each one's last expression."""
    body = []
    for i, case in enumerate(cases):
        *statements, last = ast.parse(case).body
        body += map(ast.unparse, statements)
        body.append(f"result_{i} = {ast.unparse(last)}" if isinstance(last, ast.Expr) else ast.unparse(last))
        body += [] if isinstance(last, ast.Expr) else [f"result_{i} = None"]
    body.append(f"return [{', '.join(f'result_{i}' for i in range(len(cases)))}]")
    namespace = {"np": xp, "__name__": "__main__"}
    exec(f"def case({', '.join(names)}):\n    " + "\n    ".join(body), namespace)
    return namespace["case"]


def in_kernels(cases, xp=np, **arrays):
    """All the cases in one compilation, with no split."""
    cases = lines(cases) if isinstance(cases, str) else cases
    if xp is np:
        return check(function_of(cases, arrays), *arrays.values(), steps=False)
    compilation = wb.compile(function_of(cases, arrays, xp), *cloned(arrays.values(), xp), strict=True)
    assert_computes(compilation.run(*cloned(arrays.values(), xp)), function_of(cases, arrays), *arrays.values(), xp=xp)
    return compilation


def sweep(cases, may_split=False, **arrays):
    """Each case alone, in the interpreters: NumPy's values, layouts and aliasing, or else its type of exception."""
    failures = []
    for case in lines(cases) if isinstance(cases, str) else cases:
        used = {node.id for node in ast.walk(ast.parse(case)) if isinstance(node, ast.Name)}
        needed = {name: array for name, array in arrays.items() if name in used}
        try:
            _compare(function_of([case], needed), list(needed.values()), may_split)
        except Exception as error:
            failures.append(f"{case}\n    {type(error).__name__}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)


def _compare(function, arrays, may_split):
    theirs = _like(arrays)
    expected, refusal = _outcome(function, theirs)
    precise = precisely(function, *arrays, then=lambda *both: both)
    compilation, error = _outcome(
        lambda *a: wb.compile(function, *a, until="fuse", strict=not may_split), _like(arrays)
    )
    if error and type(error) is not type(refusal):
        raise error
    for step in [] if error else ["trace", "fuse"]:
        ours = _like(arrays)
        run = compilation.run if compilation._run.call else compilation[step].after.run
        actual, error = _outcome(run, ours)
        if error and not refusal:
            raise error
        assert type(error) is type(refusal), f"{step}: {error!r} for {refusal!r}"
        assert_same(ours, theirs, f"arguments after {step}", precise=precise[1])
        assert_same(actual, expected, f"result of {step}", precise=precise[0])
        assert _memory(actual, ours) == _memory(expected, theirs), f"{step}: memory order or aliasing"


def _like(arrays):
    copies = cloned(arrays)
    for copy, array in zip(copies, arrays, strict=True):
        copy.flags.writeable = array.flags.writeable
    return copies


def _outcome(function, arrays):
    try:
        return plainly(function, *arrays), None
    except Exception as error:
        return None, error


def _memory(results, arguments):
    """How the axes of each result nest, and which arrays share memory."""
    arrays = [*_arrays_in(results), *arguments]
    orders = [
        np.argsort([-abs(s) for n, s in zip(a.shape, a.strides, strict=True) if n > 1], kind="stable") for a in arrays
    ]
    shared = [np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2)]
    return [order.tolist() for order, a in zip(orders, arrays, strict=True) if a.size], shared


def _arrays_in(value):
    if isinstance(value, list | tuple):
        return [array for each in value for array in _arrays_in(each)]
    return [value] if isinstance(value, np.ndarray) else []
