"""Run a generated program plain and fused, and compare. Use: `python -m frontend.judge SEED [STOP] [--kernels]`."""

import contextlib
import sys
import traceback
from random import Random

from frontend.generator import generate
from frontend.interpreting import interpreted
from frontend.snapshot import Snapshot

import workbench as wb
from workbench.api.cell import fuse_cell

TARGET = "sim"
MOST_DIFFERENCES_SHOWN = 8


def judge(random, kernels, fuse=None):
    """Raises AssertionError on any difference. A decorator given as `fuse` stands in for the compiler."""
    program = generate(random, short=kernels)
    try:
        with contextlib.nullcontext() if kernels else interpreted():
            compare(program, fuse)
    except Exception as error:
        error.add_note(str(program))
        raise


def compare(program, fuse=None):
    plain, fused = {}, {}
    wanted = [Snapshot(plain, outcome) for outcome in program.run(plain, lambda function: function, exec)]
    with contextlib.closing(program.run(fused, *_fusers(fuse))) as outcomes:
        for number, want in enumerate(wanted, 1):
            try:
                outcome = next(outcomes)
            except Exception as error:
                raise AssertionError(f"Only the fused program failed before call {number}.") from error
            if found := list(Snapshot(fused, outcome).differences(want)):
                lines = [f"Call {number} differs.", *found[:MOST_DIFFERENCES_SHOWN]]
                raise AssertionError("\n".join(lines)) from outcome.error


def _fusers(fuse):
    """The decorator for a function, and what runs a cell."""
    if fuse is not None:
        return fuse, lambda source, namespace: fuse(lambda: exec(source, namespace))()

    cells = {}

    def run_cell(source, namespace):
        fuse_cell(source, namespace, cells=cells, target=TARGET)

    return wb.fuse(target=TARGET), run_cell


def main(arguments):
    numbers = [int(each) for each in arguments if each != "--kernels"]
    seeds, failed = range(numbers[0], max(numbers[-1], numbers[0] + 1)), []
    for seed in seeds:
        try:
            judge(Random(seed), kernels="--kernels" in arguments)
        except AssertionError as error:
            failed.append(seed)
            print("".join(traceback.format_exception(error)) if len(seeds) == 1 else f"Seed {seed}: {error}\n")
    print(f"{len(failed)} of {len(seeds)} differ: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
