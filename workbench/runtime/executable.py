"""Load the kernels of a host plan, and run it."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from workbench.ir.basics import Array
from workbench.ir.interpret_graph import in_order, quietly
from workbench.ir.layout import VECTOR_BYTES, allocate
from workbench.ir.library import call_library
from workbench.ir.loops import Allocate, Emitted, Free, Launch, Source
from workbench.ir.stages import LibraryCall
from workbench.runtime.arrays import address
from workbench.runtime.backends import Backend, Launcher


class Executable:
    def __init__(self, emitted: Emitted, backend: Backend, fast_math: bool, loaded: dict[str, Launcher]) -> None:
        """`loaded` has the kernels, by shape, that need no compiling. The others are added to it."""
        start = time.perf_counter()
        self._loops, self._xp = emitted.loops, backend.xp
        distinct = {source: launch for launch, source in emitted.sources.items() if source.shape not in loaded}

        def load(source: Source) -> Launcher:
            return backend.load(source, distinct[source], fast_math)

        pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
        try:
            loaded.update(zip([source.shape for source in distinct], pool.map(load, distinct), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        self._launchers = {launch: loaded[source.shape] for launch, source in emitted.sources.items()}
        self._from_library = {step.result for step in emitted.loops.plan if isinstance(step, LibraryCall)}
        self.load_seconds = time.perf_counter() - start

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        """`inputs` are the backend's arrays, laid out as the program was compiled for."""
        xp, memory = self._xp, dict(zip(self._loops.inputs, inputs, strict=True))
        for step in self._loops.plan:
            match step:
                case Launch():
                    self._launchers[step](step.grid, step.block, tuple([memory[tensor] for tensor in step.tensors]))
                case Allocate(tensor=tensor) if tensor not in self._from_library:
                    memory[tensor] = allocate(xp, tensor.dtype, tensor.shape, tensor.order)
                case Free():
                    del memory[step.tensor]
                case LibraryCall():
                    memory[step.result] = self._call_library(step, [memory[tensor] for tensor in step.operands])
        return [memory[tensor] for tensor in self._loops.outputs]

    def _call_library(self, call: LibraryCall, operands: list[Array]) -> Array:
        xp = self._xp
        with quietly():
            value = xp.asarray(call_library(xp, call.function, call.options, *operands), call.result.dtype)
        shared = any(xp.may_share_memory(value, xp.asarray(operand)) for operand in operands)
        return in_order(xp, value, call.result.order, copy=shared or bool(address(value) % VECTOR_BYTES))
