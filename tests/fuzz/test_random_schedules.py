"""No accepted schedule changes the result beyond rounding. `make fuzz` tries many more."""

import random

import pytest
from fuzz.schedules import PROGRAMS, judge_schedule

COMPILED = ("softmax", "update", "stencil_chain", "transpose", "gather", "riders", "product")


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_random_schedule_is_refused_or_right(program):
    assert judge_schedule(random.Random(program.__name__), kernels=program.__name__ in COMPILED, program=program)
