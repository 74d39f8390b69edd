"""What the compiler needs to know about a GPU."""

from dataclasses import dataclass
from typing import TypedDict

from workbench.ir.nest import WARP
from workbench.schedule.shorthand import round_up

MAX_CLUSTER = 8  # blocks, on every GPU that has clusters
_SCHEDULERS = 4  # each has a quarter of the registers, and a warp lives in one
_REGISTER_UNIT = 256  # a warp's registers come in these


@dataclass(frozen=True)
class Multiprocessor:
    """What the blocks that are resident on one have to share."""

    threads: int = 2048
    blocks: int = 32
    registers: int = 65536
    shared_bytes: int = 228 * 1024
    reserved_shared_bytes: int = 1024  # by the driver, for each block


@dataclass(frozen=True)
class Gpu:
    """The defaults are an H100's. With no GPU, they let everyone see the same kernels."""

    arch: int = 90  # the compute capability, as in sm_90
    multiprocessors: int = 132
    max_threads: int = 1024  # in a block
    shared_bytes: int = 48 * 1024  # that a block may declare
    registers: int = 65536  # that the threads of a block share
    multiprocessor: Multiprocessor = Multiprocessor()
    local_bytes: int = 256 * 1024  # that a thread may declare: half of what CUDA gives it

    @property
    def has_tensor_cores(self) -> bool:
        """Whether it has tensor cores with all the instructions that we use, `cp.async` included."""
        return self.arch >= 80

    @property
    def has_half_arithmetic(self) -> bool:
        return self.arch >= 53

    @property
    def has_clusters(self) -> bool:
        return self.arch >= 90


class Occupancy(TypedDict):
    occupancy: float
    blocks: int
    warps: int
    max_warps: int
    limit: str


def occupancy(threads: int, registers: int, shared_bytes: int, gpu: Gpu) -> Occupancy:
    """How many of a kernel's blocks fit on one multiprocessor, by the rules of NVIDIA's cuda_occupancy.h."""
    room, warps = gpu.multiprocessor, -(-threads // WARP)
    fitting = {"threads": room.threads // WARP // warps, "blocks": room.blocks}
    if registers:
        for_a_warp = round_up(registers * WARP, _REGISTER_UNIT)
        fitting["registers"] = room.registers // _SCHEDULERS // for_a_warp * _SCHEDULERS // warps
    if shared := shared_bytes + room.reserved_shared_bytes:
        fitting["shared memory"] = room.shared_bytes // round_up(shared, 128 if gpu.arch >= 80 else 256)
    limit = min(fitting, key=fitting.__getitem__)
    blocks, most = fitting[limit], room.threads // WARP
    return Occupancy(occupancy=blocks * warps / most, blocks=blocks, warps=blocks * warps, max_warps=most, limit=limit)
