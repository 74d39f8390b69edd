"""What exported modules call. This file is never imported: each module gets the text of the functions that it uses."""

from typing import Any

import cupy as cp
import numpy as np


def _kernel(source: str, name: str, options: tuple[str, ...]) -> Any:
    """In place of `cp.RawKernel`, which would flush subnormal float32 numbers to zero."""
    on_device = {}

    def launch(grid: tuple[int, ...], block: tuple[int, ...], args: tuple[Any, ...]) -> None:
        if (device := cp.cuda.runtime.getDevice()) not in on_device:
            from cuda.pathfinder import find_nvidia_header_directory  # which comes with CuPy

            include = (f"-I{find_nvidia_header_directory('cudart')}",) if "#include" in source else ()
            module = cp.cuda.Module()
            module.load(cp.cuda.compiler.compile_using_nvrtc(source, options + include)[0])
            on_device[device] = module.get_function(name)
        on_device[device](grid, block, args)

    return launch


def _check(name: str, x: Any, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> None:
    """The kernels have this layout built in. `offset` is how far the data lie past a multiple of 16 bytes."""
    if not isinstance(x, cp.ndarray):
        raise TypeError(f"{name} must be a CuPy array, not {type(x).__name__}. Convert it with cupy.asarray.")
    if x.dtype != dtype:
        raise TypeError(f"{name} must be of {dtype}, not {x.dtype}.")
    if x.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {x.shape}.")
    if not x.size:
        return
    if any(n > 1 and found != wanted for n, found, wanted in zip(shape, x.strides, strides, strict=True)):
        raise ValueError(f"{name} must have the strides {strides}, not {x.strides}.")
    if x.data.ptr % 16 != offset:
        raise ValueError(f"{name} must start {offset} bytes past a multiple of 16, not {x.data.ptr % 16}.")
    if x.device.id != cp.cuda.runtime.getDevice():
        raise ValueError(f"{name} is on GPU {x.device.id}, which is not the current device.")


def _check_apart(name: str, x: Any, others: dict[str, Any]) -> None:
    for other_name, other in others.items():
        if cp.may_share_memory(x, other):
            raise ValueError(f"{name} is written to, so it must not overlap {other_name}.")


def _check_distance(names: str, first: Any, second: Any, distance: int) -> None:
    if second.data.ptr - first.data.ptr != distance:
        raise ValueError(f"{names} must be views of one array, the second {distance} bytes after the first.")


def _length(name: str, x: Any, axis: int, least: int, most: int) -> int:
    """The kernels take any length of this axis, within a range."""
    shape = np.shape(x)
    if len(shape) <= axis or not least <= shape[axis] <= most:
        raise ValueError(f"Axis {axis} of {name} must have {least} to {most} elements, and its shape is {shape}.")
    return shape[axis]


def _scalar(name: str, value: Any, dtype: str) -> Any:
    """A kernel reads the bytes that it is passed, whatever their type."""
    kinds = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}[np.dtype(dtype).kind]
    if not isinstance(value, int | float | complex | np.number | np.bool_) or np.asarray(value).dtype.kind not in kinds:
        raise TypeError(f"{name} must be a number that {dtype} can hold, not {value!r}.")
    return np.dtype(dtype).type(value.item() if isinstance(value, np.generic) else value)


def _key(name: str, seed: Any) -> Any:
    if not isinstance(seed, int | np.integer) or not -(2**63) <= int(seed) < 2**64:
        raise TypeError(f"{name} must be an integer of up to 64 bits, not {seed!r}.")
    return np.uint64(int(seed) % 2**64)


def _fold_in(key: Any, data: int) -> Any:
    """A new random key: the first half of Philox 4x32-10."""
    (b, a), c, d, (k1, k0) = divmod(data, 2**32), 0, 1, divmod(int(key), 2**32)
    for _ in range(10):
        (p_high, p_low), (q_high, q_low) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = q_high ^ b ^ k0, q_low, p_high ^ d ^ k1, p_low
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return np.uint64(a | b << 32)


def _empty(shape: tuple[int, ...], dtype: Any, order: tuple[int, ...]) -> Any:
    """An array whose axes nest in memory as in `order`, outermost first."""
    return cp.empty([shape[axis] for axis in order], dtype).transpose([order.index(i) for i in range(len(order))])


def _dense(value: Any, dtype: str, order: tuple[int, ...], *operands: Any) -> Any:
    """A library's result, in memory of its own and laid out as the kernels expect."""
    value = cp.asarray(value, dtype)
    is_shared = any(cp.may_share_memory(value, operand) for operand in operands)
    if value.transpose(order).flags.c_contiguous and value.data.ptr % 16 == 0 and not is_shared:
        return value
    result = _empty(value.shape, dtype, order)
    result[...] = value
    return result
