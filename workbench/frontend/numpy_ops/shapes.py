"""Questions about an array that its shape and dtype answer."""

from typing import Any

import numpy as np

from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.probes import shape_only
from workbench.frontend.registry import spelling

spelling("shape")(lambda a: o.array(a).shape)
spelling("ndim")(lambda a: o.array(a).ndim)
spelling("size")(lambda a, axis=None: np.size(shape_only(o.array(a).shape), axis))
spelling("iscomplexobj")(lambda x: o.array(x).dtype.kind == "c")
spelling("isrealobj")(lambda x: o.array(x).dtype.kind != "c")
spelling("isscalar")(lambda element: o.own(element)._is_scalar)
spelling("can_cast")(lambda from_, to, casting="safe": np.can_cast(o.own(from_).dtype, to, casting))
spelling("common_type")(lambda *arrays: np.common_type(*(np.empty(0, o.own(x).dtype) for x in arrays)))


@spelling("result_type")
def result_type(*operands: Any) -> Any:
    return np.result_type(*(x.dtype if o.is_lazy(x) else x for x in operands))


@spelling("get_array_module")
def get_array_module(*operands: Any) -> Any:
    return o.module(*operands)
