"""The simulator, as a backend for CUDA kernels."""

from concurrent.futures import ThreadPoolExecutor

from workbench import simulator
from workbench.ir.loops import Launch, Source
from workbench.runtime import nvrtc
from workbench.targets.backend import HostBackend, Launcher, operations
from workbench.targets.cuda.target import Cuda

_HEAVY_OPERATIONS = 5e7  # about a tenth of a second unoptimised, which is what optimising costs


class Simulator(HostBackend):
    name = "simulator"
    simulated = True
    target = Cuda()

    def load(self, source: Source, launch: Launch, fast_math: bool) -> Launcher:
        with ThreadPoolExecutor(1) as pool:  # the two compilers work side by side
            facts = launch.declared_bytes("local"), operations(launch.body) > _HEAVY_OPERATIONS
            kernel = pool.submit(simulator.load_kernel, source.text, source.name, *facts)
            if not nvrtc.missing():  # what runs here must also be valid CUDA
                nvrtc.compile_cuda(source.text, self.target.arch, fast_math)
            return kernel.result()
