"""Random keys in a region. Unless they depend on an array, the host derives them and passes them to kernels."""

from typing import Any

from workbench.frontend import key as plain
from workbench.frontend.evaluator.builtin_calls import follows
from workbench.frontend.evaluator.host import compute, is_plain
from workbench.frontend.evaluator.numbers import key_node
from workbench.frontend.evaluator.operations import known
from workbench.frontend.key import Key, with_bits
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.python_numbers import scalar_of
from workbench.frontend.values import Host
from workbench.ir.node import Node
from workbench.ir.philox import UINT64


def _computed_key(node: Node) -> Key:
    return with_bits(scalar_of(node))


@follows(plain.key, Key)
def _key(seed: Any) -> Any:
    if type(seed) is Key or is_plain(seed):
        return compute(Key, [seed])
    return _computed_key(o.build().add("copy", [key_node(seed)], UINT64, ()))


@follows(plain.fold_in)
def _fold_in(key: Any, data: Any) -> Any:
    if type(data) is Key:
        raise TypeError("a key cannot be folded in")
    if not is_plain((key, data)):
        return _computed_key(o.build().pointwise("fold_in", key_node(key), key_node(data)))
    child = compute(plain.fold_in, [key, data])
    if type(key) is Host and type(data) is not Host:
        child.parent = key, int(plain.bits_of(data))
    return child


@follows(plain.split)
def _split(key: Any, num: Any = 2) -> tuple[Any, ...]:
    return tuple(_fold_in(key, data) for data in plain.split_data(known(num)))
