"""Try everything on a GPU, the most valuable first, and write one report that can be sent to us.

    python benchmarks/gpu_day.py [STEP ...] [--folder DIR] [--minutes N]

It stops within the time given. Run it again, and it goes on from there. Delete the folder to start afresh.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import describe_machine
from workloads import CHECKS, WORKLOADS

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
TESTS = ["tests/targets/test_gpu.py", "tests/end_to_end", "tests/interop/test_export.py", "tests/tune"]
JOBS = min(os.cpu_count() or 1, 16)
GRACE_SECONDS = 15  # for a process that is interrupted to save what it has
LAST_WORKLOAD_SECONDS = 90  # the benchmark starts none with less time left


class Day:
    def __init__(self, folder, minutes):
        self.folder, self.deadline, self._file = folder, time.monotonic() + 60 * minutes, folder / "state.json"
        self.state = json.loads(self._file.read_text("utf-8")) if self._file.exists() else {}
        self.is_first_step = True  # what cannot end even with all the time is given up

    @property
    def seconds_left(self):
        return max(self.deadline - time.monotonic(), 0)

    def save(self):
        self._file.write_text(json.dumps(self.state, indent=1), "utf-8")

    def python(self, *words, **variables):
        """The exit status, or None if time ran out, and all that it printed."""
        path = os.pathsep.join(filter(None, [str(ROOT), str(HERE), os.environ.get("PYTHONPATH")]))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
        command, environment = [sys.executable, *map(str, words)], os.environ | {"PYTHONPATH": path} | variables
        with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True, **pipes) as process:
            try:
                output, _ = process.communicate(timeout=self.seconds_left)
                return process.returncode, output
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                self.deadline = 0
                os.killpg(process.pid, signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=GRACE_SECONDS)
                return None, ""
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


# A step returns its section of the report, or None if it needs more time.


def smoke(day):
    status, output = day.python("-m", "workbench.cli", "doctor")
    return None if status is None else output


def tests(day):
    if not importlib.util.find_spec("pytest"):
        return "Not run: pytest is not installed."
    from gpu_day_tests import RECORD, STARTED, read_record

    record = day.folder / "tests.jsonl"
    spread = ["-n", JOBS, "--dist", "worksteal"] if importlib.util.find_spec("xdist") else []
    words = ["-m", "pytest", "-q", "-p", "gpu_day_tests", "--continue-on-collection-errors", *spread, *TESTS]
    while True:
        before = read_record(record)
        status, output = day.python(*words, **{RECORD: str(record)}, OMP_NUM_THREADS="1")
        after = read_record(record)
        if status is None:  # the tests that were cut short get another turn, unless nothing else has ended
            ended = {name: result for name, result in after.items() if result[0] != STARTED or name in before}
            kept = after if ended == before and day.is_first_step else ended
            record.write_text("".join(json.dumps([name, *result]) + "\n" for name, result in kept.items()), "utf-8")
            return None
        if after == before:
            break
    counts = Counter("crashed" if outcome == STARTED else outcome for outcome, _ in after.values())
    faults = [f"\n{name}\n{text}" for name, (outcome, text) in after.items() if outcome not in ("passed", "skipped")]
    return "\n".join([", ".join(f"{n} {outcome}" for outcome, n in counts.items()), *faults]) if after else output


def _benchmark(day, *words):
    minutes = max(day.seconds_left - LAST_WORKLOAD_SECONDS, 0) / 60
    status, output = day.python(
        HERE / "gpu.py", "--csv", day.folder / "gpu.csv", "--resume", "--minutes", minutes, *words
    )
    if status is None or "Out of time" in output:
        return None
    status, report = day.python(HERE / "gpu.py", "--csv", day.folder / "gpu.csv", "--report")
    return None if status is None else report if (day.folder / "gpu.csv").exists() else output


def floor(day):
    return _benchmark(day, "--peers", "wb.fuse")


def peers(day):
    return _benchmark(day)


def sanitizer(day):
    verdicts = day.state.setdefault("verdicts", {})

    def check(tool, size, name):
        if (key := f"{name} under {tool} at {size} sizes") not in verdicts and day.seconds_left:
            status, output = day.python(HERE / "gpu_tools.py", "sanitize", name, "--tool", tool, "--size", size)
            if status is not None:
                verdicts[key] = output[-2000:].strip() if status else "clean"

    wanted, before = [(tool, size, name) for tool, size in CHECKS for name in WORKLOADS], len(verdicts)
    check(*wanted[0])
    if any("This needs a GPU" in verdict for verdict in verdicts.values()):
        return "Not run. " + verdicts.popitem()[1]
    with ThreadPoolExecutor(max(JOBS * 3 // 4, 1)) as pool:
        list(pool.map(lambda each: check(*each), wanted))
    if len(verdicts) < len(wanted) and (len(verdicts) > before or not day.is_first_step or not verdicts):
        return None
    faults = [f"\n{key}\n{verdict}" for key, verdict in verdicts.items() if verdict != "clean"]
    return "\n".join([f"{len(verdicts) - len(faults)} of {len(wanted)} runs are clean.", *faults])


STEPS = {
    "smoke": (smoke, "The computer, and one kernel on each target"),
    "tests": (tests, "The tests"),
    "floor": (floor, "The workloads against the memory floor"),
    "peers": (peers, "The workloads beside their peers"),
    "sanitizer": (sanitizer, "compute-sanitizer"),
}


def report(state):
    parts = [f"# Fuse Workbench on a GPU\n\n{describe_machine()}"]
    parts += [
        f"## {title}\n\n```\n{state.get(name, 'Not run yet.').strip()}\n```" for name, (_, title) in STEPS.items()
    ]
    return "\n\n".join(parts).replace(str(ROOT), ".").replace(str(Path.home()) + os.sep, "~" + os.sep) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"default: {' '.join(STEPS)}")
    parser.add_argument("--folder", type=Path, default=Path("gpu_day"))
    parser.add_argument("--minutes", type=float, default=7.5)
    options = parser.parse_args()
    if strangers := [name for name in options.steps if name not in STEPS]:
        parser.error(f"{strangers[0]} is not one of {', '.join(STEPS)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    day = Day(options.folder.resolve(), options.minutes)
    waiting = [name for name in options.steps or STEPS if name not in day.state]
    while waiting and day.seconds_left:
        print(f"{STEPS[waiting[0]][1]}...", flush=True)
        section = STEPS[waiting[0]][0](day)
        if section is not None:
            day.state[waiting.pop(0)] = section
        day.save()
        day.is_first_step = False
        if section is None:
            break
    (options.folder / "report.md").write_text(report(day.state), "utf-8")
    print(f"The report is {options.folder / 'report.md'}.")
    if waiting:
        print(f"Run this again for: {' '.join(waiting)}")


if __name__ == "__main__":
    main()
