"""Reads and writes at indices that are computed. Index arrays have one shape, address the leading axes, and wrap."""

from collections.abc import Callable, Sequence
from typing import Any

from workbench.ir.basics import Array, Shape
from workbench.ir.expr import Call, Expr
from workbench.ir.indices import divided, is_index
from workbench.ir.node import Index, Node, Reader, define
from workbench.ir.sizes import is_symbolic


def _wrapped(x: Array, indices: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(index % n for index, n in zip(indices, x.shape, strict=False))


def gathered_index(shape: Shape, indices: Sequence[Node], index: Index, read: Reader) -> Index:
    rank = len(indices[0].shape)
    picked = (_wrapped_index(read(each, index[:rank]), n) for each, n in zip(indices, shape, strict=False))
    return (*picked, *index[rank:])


def _wrapped_index(value: Expr, n: int) -> Expr:
    """A value that only counts, as `arange` does, is an index already."""
    if isinstance(value, Call) and value.op == "cast" and is_index(position := value.args[0]):
        return divided("wrap" if is_symbolic(n) else "%", position, n)
    return divided("wrap", value, n)


def _gathered(node: Node, index: Index, read: Reader) -> Expr:
    x, *indices = node.args
    return read(x, gathered_index(x.shape, indices, index, read))


def _select(xp: Any, node: Node, x: Array, index: Array) -> Array:
    """An index out of range fails a check. Until that is raised, it gives a row that no write reaches `x` through."""
    row = x[int(index) % len(x), ...]
    return row if -len(x) <= int(index) < len(x) else row.copy()


def _gather(xp: Any, node: Node, x: Array, *indices: Array) -> Array:
    """Nothing uses what is read from a symbolic size that turns out to be 0."""
    return x[_wrapped(x, indices)].copy() if x.size else xp.zeros(node.shape, x.dtype)


def _index_put(xp: Any, node: Node, x: Array, value: Array, *indices: Array) -> Array:
    x[_wrapped(x, indices)] = value
    return x


def _index_at(ufunc: str) -> Callable[..., Array]:
    def evaluate(xp: Any, node: Node, x: Array, value: Array, *indices: Array) -> Array:
        getattr(xp, ufunc).at(x, _wrapped(x, indices), value)
        return x

    return evaluate


def _on_copy(inplace: Callable[..., Array]) -> Callable[..., Array]:
    return lambda xp, node, x, *rest: inplace(xp, node, x.copy(), *rest)


define("select", "view", _select, formula=_gathered)  # x[index], for one index
define("gather", "assembly", _gather, formula=_gathered)
define("scatter", "assembly", _on_copy(_index_put))
define("scatter_apart", "assembly", _on_copy(_index_put))  # no two of its indices are the same
define("scatter_add", "assembly", _on_copy(_index_at("add")))
define("scatter_max", "assembly", _on_copy(_index_at("maximum")))
define("index_put_", "inplace", _index_put)
define("index_add_", "inplace", _index_at("add"))
