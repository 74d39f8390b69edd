"""Generated Python programs do the same fused as plain, and the judge would notice if they did not."""

import contextlib
import copy
import functools
import io
from random import Random
from types import FunctionType

import numpy as np
import pytest
from frontend.generator import generate
from frontend.judge import judge


@pytest.mark.parametrize("seed", range(300))
def test_interpreted(seed):
    judge(Random(seed), kernels=False)


@pytest.mark.parametrize("seed", range(1000, 1006))
def test_with_kernels(seed):
    judge(Random(seed), kernels=True)


def test_a_seed_gives_one_program():
    assert generate(Random(0)) == generate(Random(0)) != generate(Random(1))


def test_plain_code_agrees_with_itself():
    for seed in range(30):
        judge(Random(seed), kernels=False, fuse=lambda function: function)


def test_most_calls_finish_and_some_do_not():
    programs = [generate(Random(seed)) for seed in range(60)]
    finished = [outcome.error is None for each in programs for outcome in each.run({}, lambda f: f, exec)]
    assert 0.7 < np.mean(finished) < 0.98


def caches_results(function, memory, args, kwargs):
    if "result" not in memory:
        memory["result"] = function(*args, **kwargs)
    return memory["result"]


def copies_arguments(function, memory, args, kwargs):
    return function(*copy.deepcopy(args), **kwargs)


def passes_views(function, memory, args, kwargs):
    return function(*(each.view() if isinstance(each, np.ndarray) else each for each in args), **kwargs)


def copies_results(function, memory, args, kwargs):
    return copy.deepcopy(function(*args, **kwargs))


def runs_twice_at_first(function, memory, args, kwargs):
    if not memory:
        memory["result"] = function(*args, **kwargs)
    return function(*args, **kwargs)


def freezes_globals(function, memory, args, kwargs):
    if not memory:
        memory.update(function.__globals__)
    frozen = FunctionType(function.__code__, memory, None, function.__defaults__, function.__closure__)
    frozen.__kwdefaults__ = function.__kwdefaults__
    return frozen(*args, **kwargs)


def drops_prints(function, memory, args, kwargs):
    with contextlib.redirect_stdout(io.StringIO()):
        return function(*args, **kwargs)


def rewords_errors(function, memory, args, kwargs):
    try:
        return function(*args, **kwargs)
    except IndexError:
        raise IndexError("out of range") from None


def unwraps_scalars(function, memory, args, kwargs):
    result = function(*args, **kwargs)
    return result.item() if isinstance(result, np.generic) else result


def does_no_harm(function, memory, args, kwargs):
    return function(*args, **kwargs)


def decorator_from(sabotage):
    def decorate(function):
        memory = {}

        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            # The driver changes the wrapper's defaults, and ignoring that would be a second sabotage.
            function.__defaults__, function.__kwdefaults__ = wrapper.__defaults__, wrapper.__kwdefaults__
            return sabotage(function, memory, args, kwargs)

        wrapper.__defaults__, wrapper.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return wrapper

    return decorate


def test_a_harmless_wrapper_is_accepted():
    for seed in range(30):
        judge(Random(seed), kernels=False, fuse=decorator_from(does_no_harm))


@pytest.mark.parametrize(
    "sabotage",
    [
        caches_results,
        copies_arguments,
        passes_views,
        copies_results,
        runs_twice_at_first,
        freezes_globals,
        drops_prints,
        rewords_errors,
        unwraps_scalars,
    ],
)
def test_sabotage_is_detected(sabotage):
    with pytest.raises(AssertionError, match="differs") as caught:
        for seed in range(200):
            judge(Random(seed), kernels=False, fuse=decorator_from(sabotage))
    assert "# Call 1" in caught.value.__notes__[0]
