"""How many of a kernel's blocks fit on one multiprocessor, by the rules of NVIDIA's cuda_occupancy.h."""

from typing import TypedDict

from workbench.ir.nest import WARP
from workbench.targets.cuda.gpu import Gpu

_SCHEDULERS = 4  # each has a quarter of the registers, and a warp lives in one
_REGISTER_UNIT = 256  # a warp's registers come in these


class Occupancy(TypedDict):
    occupancy: float
    blocks: int
    warps: int
    max_warps: int
    limit: str


def _rounded_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def occupancy(threads: int, registers: int, shared_bytes: int, gpu: Gpu) -> Occupancy:
    room, warps = gpu.multiprocessor, -(-threads // WARP)
    fitting = {"threads": room.threads // WARP // warps, "blocks": room.blocks}
    if registers:
        for_a_warp = _rounded_up(registers * WARP, _REGISTER_UNIT)
        fitting["registers"] = room.registers // _SCHEDULERS // for_a_warp * _SCHEDULERS // warps
    if shared := shared_bytes + room.reserved_shared_bytes:
        fitting["shared memory"] = room.shared_bytes // _rounded_up(shared, 128 if gpu.arch >= 80 else 256)
    limit = min(fitting, key=fitting.__getitem__)
    blocks, most = fitting[limit], room.threads // WARP
    return Occupancy(occupancy=blocks * warps / most, blocks=blocks, warps=blocks * warps, max_warps=most, limit=limit)
