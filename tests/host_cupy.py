"""A pytest plugin that gives the real CuPy a GPU made of host memory and the simulator: `make test-cupy`.

Arrays, views, dispatch and the checks of arguments are CuPy's own, and our kernels go through `GpuBackend`.
CuPy's kernels cannot run, so NumPy stands in for each of them that a test reaches, on the same memory.
"""

import contextlib
import ctypes
import functools
import operator
import time
from types import SimpleNamespace

import cupy
import numpy as np

from workbench import simulator
from workbench.frontend.numpy_ops.library import ROUTINES
from workbench.ir.library import library_function
from workbench.runtime import nvrtc
from workbench.targets.cuda.backend import GpuBackend

ALIGNMENT = 512
H100 = {
    "name": b"CuPy on the host",
    "major": 9,
    "minor": 0,
    "multiProcessorCount": 132,
    "maxThreadsPerBlock": 1024,
    "sharedMemPerBlock": 48 * 1024,
    "regsPerBlock": 65536,
    "maxThreadsPerMultiProcessor": 2048,
    "maxBlocksPerMultiProcessor": 32,
    "regsPerMultiprocessor": 65536,
    "sharedMemPerMultiprocessor": 228 * 1024,
    "reservedSharedMemPerBlock": 1024,
}


def allocate(size):
    block = np.empty(size + ALIGNMENT, np.uint8)
    start = block.ctypes.data + -block.ctypes.data % ALIGNMENT
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(start, size, block, 0), 0)


def on_host(value):
    """A NumPy view of a CuPy array's memory."""
    if isinstance(value, tuple | list):
        return type(value)(map(on_host, value))
    if not isinstance(value, cupy.ndarray):
        return value
    memory = value.data.mem
    buffer = (ctypes.c_char * memory.size).from_address(memory.ptr)
    buffer.owner = memory
    return np.ndarray(value.shape, value.dtype, buffer, value.data.ptr - memory.ptr, value.strides)


def on_device(value):
    if isinstance(value, tuple):
        return tuple(map(on_device, value))
    result = cupy.empty(np.shape(value), np.asarray(value).dtype)
    on_host(result)[...] = value
    return result


def by_numpy(function):
    return lambda *args, **kwargs: on_device(function(*on_host(args), **kwargs))


def asarray(value, dtype=None, order=None, *, copy=None, blocking=False):
    if isinstance(value, cupy.ndarray) and dtype in (None, value.dtype) and not copy:
        return value
    return on_device(np.asarray(on_host(value), dtype))


def run_ufunc(_, ufunc, *args, out=None, **options):
    """CuPy offers each operand the call of a ufunc, before it compiles a kernel for it."""
    name, operands = ufunc.name.removeprefix("cupy_"), on_host(args[: ufunc.nin])
    (out,) = args[ufunc.nin :] or [out]
    assert name == "copy" or isinstance(getattr(np, name, None), np.ufunc), f"nothing stands in for {ufunc.name}"
    result = operands[0] if name == "copy" else getattr(np, name)(*operands, **options)
    if out is None:
        return on_device(result)
    on_host(out)[...] = result
    return out


class Event:
    def record(self, stream=None):
        self.time = time.perf_counter()

    def synchronize(self):
        pass


def load_function(backend, source, fast_math):
    nvrtc.compile_cuda(source.text, backend.target.arch, fast_math)
    kernel = simulator.load_kernel(source.text, source.name, 2**16)

    def launch(grid, block, args, shared_bytes=0, stream=None):
        assert all(isinstance(each, cupy.ndarray | np.generic) for each in args), "CuPy would refuse this argument"
        kernel(grid, block, on_host(tuple(args)))

    return launch


cupy.cuda.set_allocator(allocate)
cupy.cuda.is_available = lambda: True
cupy.cuda.runtime = SimpleNamespace(
    getDevice=lambda: 0, getDeviceCount=lambda: 1, getDeviceProperties=lambda _: H100, driverGetVersion=lambda: 13000
)
cupy.cuda.Device = contextlib.nullcontext
cupy.cuda.Event, cupy.cuda.get_elapsed_time = Event, lambda start, end: (end.time - start.time) * 1e3
cupy.cuda.get_current_stream = lambda: None
GpuBackend._load_function = load_function

cupy.asarray, cupy.asnumpy = asarray, lambda value: np.array(on_host(value), order="C")
cupy.ndarray.__cupy_override_elementwise_kernel__ = run_ufunc
cupy.ndarray.get = cupy.asnumpy
cupy.ndarray.__setitem__ = lambda array, key, value: operator.setitem(*on_host((array, key, value)))
cupy.ndarray.item = lambda array: on_host(array).item()
cupy.ndarray.tolist = lambda array: on_host(array).tolist()
for kind in bool, int, float:
    setattr(
        cupy.ndarray, f"__{kind.__name__}__", functools.partialmethod(lambda array, kind: kind(on_host(array)), kind)
    )
for name in "arange", "array", "flatnonzero", "matmul", "max", "stack", "sum", *ROUTINES:
    *package, function = name.split(".")
    setattr(functools.reduce(getattr, package, cupy), function, by_numpy(library_function(np, name)))
