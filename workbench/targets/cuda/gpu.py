"""What the compiler needs to know about a GPU."""

from dataclasses import dataclass

MAX_CLUSTER = 8  # blocks, on every GPU that has clusters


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
        """With the instructions that we use for them, `cp.async` included."""
        return self.arch >= 80

    @property
    def has_half_arithmetic(self) -> bool:
        return self.arch >= 53

    @property
    def has_clusters(self) -> bool:
        return self.arch >= 90
