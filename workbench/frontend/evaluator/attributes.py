"""`a.b` and `a.b = c`, by Python's own rules of classes and descriptors."""

import enum
import functools
import sys
import types
from collections import OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from workbench.frontend import values
from workbench.frontend.evaluator import arrays, containers
from workbench.frontend.evaluator.host import compute, is_constant
from workbench.frontend.evaluator.numbers import of_kind
from workbench.frontend.evaluator.storage import load, load_slot, store
from workbench.frontend.guards import DRAWS, GENERATORS, Guard
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops.python_numbers import from_size
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import map_leaves
from workbench.frontend.values import ABSENT, Bound, GraphBreak, Host, Instance, Outside, Symbolic

_IMMUTABLE_TYPE = 1 << 8  # the flag of a class whose attributes cannot be set
_FIELD = type(vars(namedtuple("Pair", "first"))["first"])  # the descriptor of a named tuple's field
_FACTS = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes")
# Built-in classes that find attributes in the usual way, and whose own ones can be read with no effect.
_ORDINARY = (object, types.SimpleNamespace, types.FunctionType, functools.partial, property, staticmethod, classmethod)
_ORDINARY += (tuple, list, dict, OrderedDict, defaultdict, deque, int, float, str)  # type: ignore[assignment]
_BUILT_IN_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)


@dataclass(eq=False, repr=False)
class Super(Symbolic):
    after: type
    owner: Any


def type_of(value: Any) -> Any:
    if type(value) is LazyArray:
        return value._type
    if isinstance(value, Host | Outside):
        return type(value.example)
    if type(value) is Instance:
        return value.kind
    if isinstance(value, Symbolic) and type(value) not in (values.Closure, values.Partial):
        raise GraphBreak("it needs the type of a method or an iterator")
    return {values.Closure: types.FunctionType, values.Partial: functools.partial}.get(type(value), type(value))


def class_attribute(kind: type, name: str, after: type | None = None) -> Any:
    """What the first class in the method resolution order has under a name, or ABSENT."""
    guards, order = current_trace().guards, kind.__mro__
    if not kind.__flags__ & _IMMUTABLE_TYPE and (id(kind), "") not in guards.class_attributes:
        guards.class_attributes[id(kind), ""] = order
        guards.miss_if(f"{guards.literal(kind)}.__mro__ is not {guards.literal(order)}", Guard(kind.__name__))
    for base in order[order.index(after) + 1 if after else 0 :]:
        if (id(base), name) not in guards.class_attributes:
            guards.class_attributes[id(base), name] = _own_attribute(base, name)
        if (found := guards.class_attributes[id(base), name]) is not ABSENT:
            return found
    return ABSENT


def _own_attribute(kind: type, name: str) -> Any:
    guards, members, path = current_trace().guards, vars(kind), f"{kind.__name__}.{name}"
    found = members.get(name, ABSENT)
    if kind.__flags__ & _IMMUTABLE_TYPE:
        return found
    if found is ABSENT:
        guards.miss_if(f"{name!r} in {guards.literal(members)}", Guard(path))
        return ABSENT
    value = guards.read(f"{guards.literal(members)}[{name!r}]", found, path)
    is_built_in = type(found) in (types.MemberDescriptorType, types.GetSetDescriptorType, _FIELD)
    return guards.pin(value) if is_built_in else value


def python_method(value: Any, name: str) -> Any:
    """A special method that is written in Python, bound to `value`. None if it is built in, or missing."""
    found = class_attribute(type_of(value), name)
    return _bind(found, value, type_of(value), name) if type(found) is Outside else None


def get_attribute(value: Any, name: str) -> Any:
    found = find_attribute(value, name)
    if found is ABSENT:
        raise AttributeError(name)
    return found


def find_attribute(value: Any, name: str) -> Any:
    """ABSENT if there is none."""
    if type(value) is LazyArray:
        return _of_array(value, name)
    if type(value) is types.ModuleType:
        return _of_module(value, name)
    if isinstance(value, type):
        return _of_class(value, name)
    if type(value) is Super:
        found = class_attribute(type_of(value.owner), name, value.after)
        return found if found is ABSENT else _bind(found, value.owner, type_of(value.owner), name)
    if type(value) is Host or values.is_immutable(value):
        return _of_immutable(value, name)
    if type(value) is slice and name in ("start", "stop", "step"):
        return getattr(value, name)
    if isinstance(value, np.ufunc) or type(value).__name__ == "ufunc":  # CuPy has its own class
        return Bound(value, name) if callable(found := getattr(value, name, ABSENT)) else found
    if isinstance(value, values.Closure | Bound | values.Partial | values.Iterable) or not isinstance(
        value, Symbolic | tuple | list | dict
    ):
        _not_followed(name)
    if type_of(value) in GENERATORS:
        return Bound(value, name) if hasattr(type_of(value), name) and name in DRAWS else _not_followed(name)
    if type(value) is Outside and type_of(value) in pandas_types():
        return _of_pandas(value, name)
    _require_ordinary(type_of(value), "__getattribute__")
    found = _of_object(value, name)
    if found is ABSENT and (fallback := python_method(value, "__getattr__")) is not None:
        return current_trace().call(fallback, [name], {})
    return found


def _not_followed(name: str) -> NoReturn:
    raise GraphBreak(f"the attribute {name} is not followed")


def _require_ordinary(kind: type, hook: str) -> None:
    found = class_attribute(kind, hook)
    if type(found) is not types.WrapperDescriptorType or found.__objclass__ not in _ORDINARY:
        raise GraphBreak(f"the attributes of a {kind.__name__} are not followed")


def _of_array(array: LazyArray, name: str) -> Any:
    if array._kinds and name in ("real", "imag"):
        return arrays.for_each_kind(array, lambda each: get_attribute(each, name))
    if not hasattr(array._type, name):
        return ABSENT
    if name == "__class__":
        return array._type
    if array._type in (int, float) and name in ("real", "imag"):
        return array if name == "real" else array._type(0)
    if array._type is complex and name in ("real", "imag"):
        return of_kind(current_trace().recording.build.pointwise(name, array._as_node(), dtype=np.dtype(float)), float)
    if array._is_number or array._is_python_complex:
        raise GraphBreak("Python needs the number in an array", needs_values=True)
    if name in _FACTS:
        return map_leaves(getattr(array, name), from_size)
    if name == "device":
        return _device_of(array)
    return Bound(array, name) if callable(getattr(array._type, name)) else arrays.record_call(f".{name}", [array], {})


def _device_of(array: LazyArray) -> Any:
    if array._xp is np:
        return "cpu"
    guards, current = current_trace().guards, array._xp.cuda.Device
    if array._variable:
        return guards.read(f"{array._variable}.device", array._value.device, f"{array._name}.device")
    return guards.read(f"{guards.literal(current)}()", current(), "device")  # where CuPy puts a new array


def _of_module(module: types.ModuleType, name: str) -> Any:
    guards, path = current_trace().guards, f"{module.__name__}.{name}"
    found = load(guards.constant_object(vars(module), module.__name__), name, path)
    if found is ABSENT and ("__getattr__" in vars(module) or hasattr(types.ModuleType, name)):
        raise GraphBreak(f"{path} is found by the module's own code")
    return found


def _of_class(kind: type, name: str) -> Any:
    if name in ("__name__", "__qualname__", "__module__"):
        guards = current_trace().guards
        return guards.read(f"{guards.literal(kind)}.{name}", getattr(kind, name), f"{kind.__name__}.{name}")
    if isinstance(kind, enum.EnumType) and name in kind.__members__:  # a member can never be rebound
        return current_trace().guards.constant_object(kind[name], f"{kind.__name__}.{name}")
    found = class_attribute(kind, name)
    of_metaclass = class_attribute(type(kind), name)
    is_elsewhere = found is ABSENT and (of_metaclass is not ABSENT or hasattr(type(kind), "__getattr__"))
    if is_elsewhere or _is_data_descriptor(of_metaclass) or type(kind).__getattribute__ is not type.__getattribute__:
        raise GraphBreak(f"{kind.__name__}.{name} is found by its metaclass")
    return found if found is ABSENT or type(found) in _BUILT_IN_METHODS else _bind(found, ABSENT, kind, name)


def _of_immutable(value: Any, name: str) -> Any:
    example = value.example if type(value) is Host else value
    if not hasattr(example, name):
        return ABSENT
    found = getattr(example, name)
    if callable(found) and not isinstance(found, type):
        return Bound(value, name)
    return compute(getattr, (value, name))


def pandas_types() -> tuple[type, ...]:
    pandas = sys.modules.get("pandas")
    return tuple(kind for name in ("DataFrame", "Series") if (kind := getattr(pandas, name, None)))


def _of_pandas(table: Outside, name: str) -> Any:
    """Read an attribute of a pandas object. Only the ways to a column's array are followed."""
    if name == "to_numpy":
        return Bound(table, name)
    is_column = type_of(table) is pandas_types()[0] and not hasattr(type_of(table), name) and name in table.example
    if not (is_column or name in ("values", "shape")):
        raise GraphBreak(f"{type_of(table).__name__}.{name} is not followed")
    return read_from_pandas(f"getattr({table.variable}, {name!r})", getattr(table.example, name), table, name)


def read_from_pandas(expression: str, example: Any, table: Outside, name: str) -> Any:
    trace = current_trace()
    if trace.may_have_written:  # pandas may copy, and would miss that write
        raise GraphBreak("it reads from pandas after a write to an array")
    path = table.path if name in ("values", "to_numpy") else f"{table.path}.{name}"
    # pandas may give the same object twice, or not. The guards must not depend on that.
    trace.guards.objects.pop(id(example), None)
    value = trace.guards.read(expression, example, path, is_costly=True)
    trace.guards.objects.pop(id(example), None)
    return value


def _instance_dict(value: Any) -> Any:
    """Where its attributes are, but for slots. None if it has no such place."""
    if type(value) is Instance:
        return value
    return load_slot(value, "__dict__") if type(value) is Outside and type_of(value).__dictoffset__ else None


def _is_slot(found: Any) -> bool:
    """One that a class names in `__slots__`, unless the class holds items too."""
    if type(found) is not types.MemberDescriptorType:
        return False
    return "__slots__" in vars(found.__objclass__) and not issubclass(found.__objclass__, dict | list)


def _is_data_descriptor(found: Any) -> bool:
    if found is ABSENT or type(found) in (Host, LazyArray, Bound) or is_constant(found):
        return False
    return any(class_attribute(type_of(found), name) is not ABSENT for name in ("__set__", "__delete__"))


def _of_object(value: Any, name: str) -> Any:
    found, path = class_attribute(type_of(value), name), f"{value.path}.{name}" if type(value) is Outside else name
    holder = None if _is_data_descriptor(found) else _instance_dict(value)
    if holder is not None and (own := load(holder, name, path)) is not ABSENT:
        return own
    return found if found is ABSENT else _bind(found, value, type_of(value), name)


def _bind(found: Any, value: Any, kind: type, name: str) -> Any:
    """What a class's attribute gives for an object or, if `value` is ABSENT, for the class itself."""
    trace, sort = current_trace(), type_of(found) if type(found) is not Bound else types.MethodType
    if sort is types.FunctionType:
        return found if value is ABSENT else Bound(value, found)
    if type(found) is Outside and sort in (staticmethod, classmethod):
        function = load_slot(found, "__func__")
        return function if sort is staticmethod else Bound(kind, function)
    if type(found) in (Host, LazyArray, Bound) or class_attribute(sort, "__get__") is ABSENT:
        return found
    if type(found) is Outside and (getter := python_method(found, "__get__")) is not None:
        return trace.call(getter, [None if value is ABSENT else value, kind], {})
    if value is not ABSENT:
        if sort is property:
            return trace.call(load_slot(found, "fget"), [value], {})
        if sort in _BUILT_IN_METHODS:
            return Bound(value, name if found.__objclass__ is kind or kind in (OrderedDict, defaultdict) else found)
        if sort is _FIELD:
            return containers.get_item(value, kind._fields.index(name))  # type: ignore[attr-defined]
        if name == "__class__":
            return kind
        if _is_slot(found):
            return load(value, name, f"{value.path}.{name}" if type(value) is Outside else name)
        if type(value) is Outside and (name == "__dict__" or getattr(found, "__objclass__", None) in _ORDINARY):
            return load_slot(value, name)
    raise GraphBreak(f"the attribute {name} of a {kind.__name__} is not followed")


def set_attribute(target: Any, name: str, value: Any) -> None:
    """Set an attribute or, given ABSENT, delete it."""
    if type(target) is LazyArray and value is not ABSENT:
        arrays.record_call(f".{name}=", [target, value], {})
    elif type(target) is types.ModuleType and value is not ABSENT and not name.startswith("__"):
        store(current_trace().guards.constant_object(vars(target), target.__name__), name, value)
    elif type(target) not in (Outside, Instance) or type_of(target) in pandas_types():
        raise GraphBreak(f"setting the attribute {name} is not followed")
    elif (hook := python_method(target, hook_name := "__delattr__" if value is ABSENT else "__setattr__")) is not None:
        current_trace().call(hook, [name] if value is ABSENT else [name, value], {})
    else:
        _require_ordinary(type_of(target), hook_name)
        set_plainly(target, name, value)


def set_plainly(target: Outside | Instance, name: str, value: Any) -> None:
    """`object.__setattr__`."""
    found, call = class_attribute(type_of(target), name), current_trace().call
    is_slot = _is_slot(found)
    if is_slot or not _is_data_descriptor(found):
        if not (is_slot or type_of(target).__dictoffset__):
            raise AttributeError(name)
        holder = target if is_slot else _instance_dict(target)
        if value is ABSENT and load(holder, name) is ABSENT:
            raise AttributeError(name)
        store(holder, name, value)
    elif value is not ABSENT and type_of(found) is property:
        call(load_slot(found, "fset"), [target, value], {})
    elif value is not ABSENT and type(found) is Outside and (setter := python_method(found, "__set__")) is not None:
        call(setter, [target, value], {})
    else:
        raise GraphBreak(f"setting the attribute {name} is not followed")
