"""Run the workloads' kernels under NVIDIA's tools.

python benchmarks/gpu_tools.py sanitize [WORKLOAD ...]          compute-sanitizer's memcheck and racecheck
python benchmarks/gpu_tools.py ncu [WORKLOAD ...] [--csv FILE]  Nsight Compute's counters, a row for each kernel
python benchmarks/gpu_tools.py launch [WORKLOAD ...]            each once, for a tool of your own choice
"""

import argparse
import io
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gpu_peers import BACKEND, PEERS, generated, ours, xp
from gpu_report import LINEAR, OURS
from workloads import CHECKS, SIZES, WORKLOADS

METRICS = {
    "gpu__time_duration.sum": "ns",
    "dram__bytes_read.sum": "read",
    "dram__bytes_write.sum": "written",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": "memory %",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": "compute %",
    "sm__warps_active.avg.pct_of_peak_sustained_active": "occupancy %",
    "launch__registers_per_thread": "registers",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": "bank conflicts",
}


def launch(names, size):
    if not BACKEND.simulated:
        xp.cuda.set_allocator(None)  # within a pool's large blocks, a stray access would go unseen
    for name in names:
        arrays = [xp.asarray(array) for array in SIZES[size](WORKLOADS[name])]
        for wrap in [ours, generated] if name == LINEAR and BACKEND.target.has_tensor_cores else [ours]:
            PEERS[OURS].finish(wrap(WORKLOADS[name], arrays)(*arrays))
        print(f"launched {name} on {BACKEND.name}", flush=True)


def passes_under(tool, flags, names, size):
    found = shutil.which(tool) or shutil.which(tool, path="/usr/local/cuda/bin")
    if not found or BACKEND.simulated:
        sys.exit(f"This needs a GPU, and {tool} from the CUDA toolkit. With no GPU, c.profile() checks and counts.")
    command = [found, *flags, sys.executable, __file__, "launch", "--size", size, *names]
    print(shlex.join(command), flush=True)
    return subprocess.run(command).returncode == 0


def sanitize(names, checks):
    clean = {
        (tool, size): passes_under("compute-sanitizer", ["--tool", tool, "--error-exitcode", "1"], names, size)
        for tool, size in checks
    }
    for (tool, size), is_clean in clean.items():
        print(f"{tool} at {size} sizes: {'clean' if is_clean else 'FAILED'}")
    sys.exit(0 if all(clean.values()) else 1)


def counters_in(log):
    """Nsight Compute's CSV has a row for each metric of each launch, among lines of its own."""
    import pandas as pd

    rows = pd.read_csv(io.StringIO("\n".join(line for line in log.splitlines() if line.startswith('"'))), dtype=str)
    rows["value"] = pd.to_numeric(rows["Metric Value"].str.replace(",", ""), errors="coerce")
    rows["ID"], rows["Kernel Name"] = rows["ID"].astype(int), rows["Kernel Name"].str[:48]
    table = rows.pivot(index=["ID", "Kernel Name"], columns="Metric Name", values="value")
    return table.reindex(columns=list(METRICS)).rename(columns=METRICS)


def ncu(names, size, csv):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        flags = ["--clock-control", "none", "--csv", "--print-units", "base", "--metrics", ",".join(METRICS)]
        has_run = passes_under("ncu", [*flags, "--log-file", str(log)], names, size)
        text = log.read_text() if log.exists() else ""
    if not has_run or '"Metric Value"' not in text:
        sys.exit(f"ncu failed:\n{text}")
    table = counters_in(text)
    print(table.to_string())
    if csv:
        table.to_csv(csv)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["sanitize", "ncu", "launch"])
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"default: {' '.join(WORKLOADS)}")
    parser.add_argument("--size", choices=SIZES)
    parser.add_argument("--tool", choices=["memcheck", "racecheck"], help="only this one of compute-sanitizer's")
    parser.add_argument("--csv")
    options = parser.parse_intermixed_args()
    names, size = options.workloads or list(WORKLOADS), options.size or ("odd" if BACKEND.simulated else "full")
    if strangers := [name for name in names if name not in WORKLOADS]:
        parser.error(f"{strangers[0]} is not one of {', '.join(WORKLOADS)}")
    if options.command == "sanitize":
        chosen = [(tool, options.size or size) for tool, size in CHECKS if options.tool in (None, tool)]
        sanitize(names, dict.fromkeys(chosen))
    elif options.command == "ncu":
        ncu(names, size, options.csv)
    else:
        launch(names, size)


if __name__ == "__main__":
    main()
