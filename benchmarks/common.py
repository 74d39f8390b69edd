"""What the benchmark scripts share."""

import os
import platform
import resource
import sys
from pathlib import Path

import numpy as np


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    return f"{model}, {os.cpu_count()} cores, Python {platform.python_version()}, NumPy {np.__version__}"


def peak_resident_bytes() -> int:
    """The most memory that this process has held so far. It sees the simulator's stacks, as tracemalloc would not."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def verdict(is_met: bool, target: str) -> str:
    return f"(target: {target}; {'met' if is_met else 'MISSED'})"
