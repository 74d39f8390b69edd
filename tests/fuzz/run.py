"""The long fuzz run: `python tests/fuzz/run.py [PROGRAMS [WITH_KERNELS [FIRST_SEED]]]`."""

import os
import random
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from fuzz.judge import judge


def attempt(seed, kernels):
    try:
        judge(random.Random(seed), kernels)
    except Exception:
        return f"seed {seed}\n{traceback.format_exc(limit=-3)}"
    return None


def main(programs=20_000, with_kernels=2_000, first_seed=0):
    seeds = range(first_seed, first_seed + programs)
    faults = 0
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        for fault in filter(None, pool.map(attempt, seeds, [i < with_kernels for i in range(programs)], chunksize=20)):
            faults += 1
            print(fault, flush=True)
    print(f"{programs} programs, {min(with_kernels, programs)} of them through the kernels too: {faults} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
