"""An estimate of a kernel's time from its counts: the slowest of three rates. No GPU has checked it."""

from dataclasses import dataclass

from workbench.ir.expr import walk
from workbench.ir.stages import Group
from workbench.simulator.counters import BANK_BYTES, Counters


@dataclass(frozen=True)
class Roofs:
    """Peak rates, for each second."""

    device: str
    memory_bytes: float
    float32_flops: float
    float64_flops: float
    tensor_core_flops: float
    shared_turns: float  # the banks of each multiprocessor serve one turn in a cycle
    launch_seconds: float


# The SXM model's published peaks, with dense float16 on the tensor cores. The cost of a launch is a round guess.
H100 = Roofs("H100", 3.35e12, 67e12, 34e12, 989e12, 132 * 1.98e9, 2e-6)


def peak_flops(group: Group | None, roofs: Roofs = H100) -> float:
    if group and group.is_tensorized:
        return roofs.tensor_core_flops
    values = walk(*(value for stage in group.all_stages for value in stage.body)) if group else ()
    return roofs.float64_flops if any(value.dtype.char in "dD" for value in values) else roofs.float32_flops


def estimate(counters: Counters, flops: int, launches: int, peak: float, roofs: Roofs = H100) -> tuple[float, str]:
    """The seconds, and what limits them. Every counted sector is taken to miss the caches."""
    shared = (each for each in counters.instructions if each.space == "shared")
    turns = sum(each.requests * max(1, each.width // BANK_BYTES) + each.bank_conflicts for each in shared)
    memory = (counters.bytes_read + counters.bytes_written) / roofs.memory_bytes
    seconds = {"memory": memory, "arithmetic": flops / peak, "shared memory": turns / roofs.shared_turns}
    limit, overhead = max(seconds, key=seconds.__getitem__), launches * roofs.launch_seconds
    return overhead + seconds[limit], limit if seconds[limit] >= overhead else "launch"
