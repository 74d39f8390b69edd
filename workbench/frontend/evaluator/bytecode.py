"""Follow a function that has no source to go by, or a generator, by its instructions.

It knows those of CPython 3.11 to 3.15. Any other is a graph break. Such a function is compiled whole or not at all,
since Python cannot be told to go on from the middle of it.
"""

import dis
import functools
import inspect
import sys
from collections.abc import Generator
from dataclasses import dataclass
from types import CodeType
from typing import Any

from workbench.frontend.evaluator import contexts
from workbench.frontend.evaluator import operations as ops
from workbench.frontend.evaluator.attributes import Super, get_attribute, set_attribute
from workbench.frontend.evaluator.frames import CONTENTS, Frame, bound, imported, imported_from, new_cell
from workbench.frontend.evaluator.storage import load, store
from workbench.frontend.evaluator.syntax import pairs_of
from workbench.frontend.trace import current_trace
from workbench.frontend.values import ABSENT, Closure, GraphBreak, Iterable, Symbolic

_VERSION = sys.version_info[:2]
_NULL: Any = object()  # what CPython puts beside a function that is not a method
_IGNORED = frozenset("RESUME NOP NOT_TAKEN PRECALL EXTENDED_ARG COPY_FREE_VARS END_FOR".split())
_UNARY = {"UNARY_NEGATIVE": "-", "UNARY_POSITIVE": "+", "UNARY_INVERT": "~"}
_CONVERSIONS = (None, str, repr, ascii)


@dataclass(eq=False, repr=False)
class _Special(Symbolic):
    """`__enter__` or `__exit__`."""

    manager: Any
    is_exit: bool


@functools.lru_cache(maxsize=512)
def _instructions(code: CodeType) -> tuple[list[dis.Instruction], dict[int, int]]:
    instructions = list(dis.get_instructions(code))
    return instructions, {each.offset: i for i, each in enumerate(instructions)}


def follow(frame: Frame, parameters: list[Any], free: list[Any]) -> Any:
    """The function's result."""
    machine = _Machine(frame, parameters, free)
    has_handlers = any(each.opname == "PUSH_EXC_INFO" for each in _instructions(frame.code)[0])
    current_trace().has_handlers |= has_handlers
    run = machine.run()
    if frame.code.co_flags & inspect.CO_GENERATOR and has_handlers:  # closing it early would run them
        raise GraphBreak("a generator with a `try` or a `with` is not followed")
    try:
        next(run)
    except StopIteration as end:
        return end.value
    return ops.as_iterator(run)


class _Machine:
    def __init__(self, frame: Frame, parameters: list[Any], free: list[Any]) -> None:
        code = frame.code
        self._frame, self._trace = frame, current_trace()
        count = len({*code.co_varnames, *code.co_cellvars})
        self._variables = [*parameters, *[ABSENT] * (count - len(parameters)), *free]
        self._stack: list[Any] = []
        self._keywords: tuple[str, ...] = ()
        self._next = 0

    def run(self) -> Generator[Any, None, Any]:
        """A generator's frame yields once when it is made, and then its items."""
        instructions, stack = _instructions(self._frame.code)[0], self._stack
        while True:
            op = instructions[self._next]
            self._next += 1
            self._trace.step()
            self._frame.at(op.positions.lineno if op.positions else None)
            if op.opname in ("RETURN_VALUE", "RETURN_CONST"):
                return stack.pop() if op.opname == "RETURN_VALUE" else op.argval
            if op.opname in ("RETURN_GENERATOR", "YIELD_VALUE"):
                yield stack.pop() if op.opname == "YIELD_VALUE" else None
                stack.append(None)
            elif op.opname not in _IGNORED:
                handlers = self._variable, self._operate, self._build, self._branch, self._call
                if not any(handler(op.opname, op) for handler in handlers):
                    raise GraphBreak(f"the instruction {op.opname} is not followed")

    def _pop(self, count: int) -> list[Any]:
        items = self._stack[len(self._stack) - count :]
        del self._stack[len(self._stack) - count :]
        return items

    def _variable(self, name: str, op: dis.Instruction) -> bool:
        """Like the methods below, it returns whether the instruction is one of its own."""
        stack, frame, variables, arg = self._stack, self._frame, self._variables, op.arg or 0
        match name.replace("_BORROW", "").removesuffix("_CHECK"):
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                stack.append(op.argval)
            case "LOAD_COMMON_CONSTANT":
                stack.append(dis._common_constants[arg])  # type: ignore[attr-defined]
            case "LOAD_FAST" | "LOAD_CLOSURE":
                stack.append(bound(variables[arg], op.argval))
            case "LOAD_FAST_AND_CLEAR":
                stack.append(variables[arg])
                variables[arg] = ABSENT
            case "STORE_FAST":
                variables[arg] = frame.named(op.argval, stack.pop())
            case "DELETE_FAST":
                bound(variables[arg], op.argval)
                variables[arg] = ABSENT
            case "LOAD_FAST_LOAD_FAST" | "STORE_FAST_LOAD_FAST" | "STORE_FAST_STORE_FAST" as pair:
                for half, index, variable in zip(pair.split("_")[::2], divmod(arg, 16), op.argval, strict=True):
                    self._variable(f"{half}_FAST", op._replace(arg=index, argval=variable))
            case "MAKE_CELL":
                variables[arg] = new_cell(variables[arg])
            case "LOAD_DEREF":
                stack.append(bound(load(variables[arg], CONTENTS, op.argval), op.argval))
            case "STORE_DEREF":
                store(variables[arg], CONTENTS, frame.named(op.argval, stack.pop()))
            case "LOAD_GLOBAL":
                items = [frame.load_global(op.argval), *([_NULL] if arg & 1 else [])]
                stack += items if _VERSION >= (3, 13) else reversed(items)
            case "STORE_GLOBAL":
                store(frame.namespace, op.argval, frame.named(op.argval, stack.pop()))
            case "IMPORT_NAME" if stack[-2] == 0 and (_VERSION < (3, 15) or not arg & 1):
                stack.append(imported(op.argval, is_whole=bool(self._pop(2)[1])))
            case "IMPORT_FROM":
                stack.append(imported_from(stack[-1], op.argval))
            case "PUSH_NULL":
                stack.append(_NULL)
            case "POP_TOP":
                stack.pop()
            case "COPY":
                stack.append(stack[-arg])
            case "SWAP":
                stack[-1], stack[-arg] = stack[-arg], stack[-1]
            case _:
                return False
        return True

    def _operate(self, name: str, op: dis.Instruction) -> bool:
        stack, arg = self._stack, op.arg or 0
        match name:
            case "BINARY_SUBSCR" | "BINARY_OP" if name == "BINARY_SUBSCR" or op.argrepr == "[]":
                before = _instructions(self._frame.code)[0][max(self._next - 3, 0) : self._next - 1]
                is_update = [(each.opname, each.arg) for each in before] == [("COPY", 2)] * 2
                stack.append(ops.get_item(*self._pop(2), for_update=is_update))  # type: ignore[misc]
            case "BINARY_OP":
                stack.append(ops.binary(op.argrepr.removesuffix("="), *self._pop(2), in_place="=" in op.argrepr))  # type: ignore[misc]
            case "COMPARE_OP":
                result = ops.binary(op.argval, *self._pop(2))
                stack.append(ops.truth(result) if op.argrepr.startswith("bool") else result)
            case "IS_OP":
                stack.append(ops.is_identical(*self._pop(2)) != bool(arg))
            case "CONTAINS_OP":
                stack.append(ops.contains(stack.pop(), stack.pop()) != bool(arg))
            case "UNARY_NEGATIVE" | "UNARY_POSITIVE" | "UNARY_INVERT":
                stack.append(ops.unary(_UNARY[name], stack.pop()))
            case "CALL_INTRINSIC_1" if op.argrepr == "INTRINSIC_UNARY_POSITIVE":
                stack.append(ops.unary("+", stack.pop()))
            case "UNARY_NOT" | "TO_BOOL":
                stack.append(ops.truth(stack.pop()) == (name == "TO_BOOL"))
            case "BINARY_SLICE":
                container, *ends = self._pop(3)
                stack.append(ops.get_item(container, slice(*ends)))
            case "STORE_SLICE":
                value, container, *ends = self._pop(4)
                ops.set_item(container, slice(*ends), value)
            case "STORE_SUBSCR":
                value, container, key = self._pop(3)
                ops.set_item(container, key, value)
            case "DELETE_SUBSCR":
                ops.set_item(*self._pop(2), ABSENT)  # type: ignore[call-arg]
            case "LOAD_ATTR" | "LOAD_METHOD":
                is_method = name == "LOAD_METHOD" or (_VERSION >= (3, 12) and arg & 1)
                stack += [get_attribute(stack.pop(), op.argval), *([_NULL] if is_method else [])]
            case "LOAD_SUPER_ATTR" if stack[-3] is super:
                stack += [get_attribute(Super(*self._pop(3)[1:]), op.argval), *([_NULL] if arg & 1 else [])]
            case "STORE_ATTR":
                set_attribute(stack.pop(), op.argval, stack.pop())
            case "UNPACK_SEQUENCE":
                stack += reversed(ops.unpacked(stack.pop(), arg))
            case "UNPACK_EX":
                stack += reversed(ops.unpacked(stack.pop(), arg & 0xFF, arg >> 8))
            case _:
                return False
        return True

    def _build(self, name: str, op: dis.Instruction) -> bool:
        stack, arg, made = self._stack, op.arg or 0, self._trace.made
        match name:
            case "BUILD_TUPLE":
                stack.append(tuple(self._pop(arg)))
            case "BUILD_LIST":
                stack.append(made(self._pop(arg)))
            case "BUILD_SLICE":
                stack.append(slice(*self._pop(arg)))
            case "BUILD_MAP":
                items = self._pop(2 * arg)
                stack.append(made(dict(zip(ops.known(items[::2]), items[1::2], strict=True))))
            case "BUILD_CONST_KEY_MAP":
                stack.append(made(dict(zip(stack.pop(), self._pop(arg), strict=True))))
            case "LIST_APPEND" | "LIST_EXTEND":
                value = stack.pop()
                stack[-arg] += [value] if name == "LIST_APPEND" else ops.iterate(value)
            case "MAP_ADD":
                key, value = self._pop(2)
                stack[-arg][ops.known(key)] = value
            case "DICT_UPDATE" | "DICT_MERGE":
                pairs = dict(pairs_of(stack.pop()))
                if name == "DICT_MERGE" and pairs.keys() & stack[-arg].keys():
                    raise TypeError("a keyword is given twice")
                stack[-arg].update(pairs)
            case "LIST_TO_TUPLE" | "CALL_INTRINSIC_1" if op.argrepr in ("", "INTRINSIC_LIST_TO_TUPLE"):
                stack.append(tuple(stack.pop()))
            case "FORMAT_VALUE":
                spec = stack.pop() if arg & 4 else ""
                stack.append(ops.formatted(stack.pop(), _CONVERSIONS[arg & 3], spec))
            case "CONVERT_VALUE" | "FORMAT_SIMPLE":
                stack.append(ops.formatted(stack.pop(), _CONVERSIONS[arg], ""))
            case "FORMAT_WITH_SPEC":
                value, spec = self._pop(2)
                stack.append(ops.formatted(value, None, spec))
            case "BUILD_STRING":
                stack.append(ops.joined(self._pop(arg)))
            case "MAKE_FUNCTION":
                function = Closure(stack.pop(), None, self._frame.namespace, ())
                for flag in (each for each in (8, 4, 2, 1) if arg & each):
                    _complete(function, flag, stack.pop())
                stack.append(function)
            case "SET_FUNCTION_ATTRIBUTE":
                _complete(stack[-1], arg, stack.pop(-2))
            case _:
                return False
        return True

    def _branch(self, name: str, op: dis.Instruction) -> bool:
        stack, is_taken = self._stack, False
        beside_iterator = [_NULL] if _VERSION >= (3, 15) else []
        match name.replace("_FORWARD", "").replace("_BACKWARD", ""):
            case "JUMP" | "JUMP_NO_INTERRUPT":
                is_taken = True
            case "POP_JUMP_IF_TRUE" | "POP_JUMP_IF_FALSE":
                is_taken = ops.truth(stack.pop()) == name.endswith("TRUE")
            case "POP_JUMP_IF_NONE" | "POP_JUMP_IF_NOT_NONE":
                is_taken = (stack.pop() is None) != ("NOT" in name)
            case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
                if not (is_taken := ops.truth(stack[-1]) == ("TRUE" in name)):
                    stack.pop()
            case "GET_ITER":
                stack += [ops.as_iterator(ops.iterate(stack.pop())), *beside_iterator]
            case "POP_ITER":
                self._pop(1 + len(beside_iterator))
            case "FOR_ITER":
                iterator: Iterable = stack[-1 - len(beside_iterator)]
                item = next(iterator.items(), ABSENT)
                if not (is_taken := item is ABSENT):
                    stack.append(item)
                elif _VERSION < (3, 13):  # later, the instruction after END_FOR does this
                    stack.pop()
            case _:
                return False
        if is_taken:
            self._next = _instructions(self._frame.code)[1][op.argval]
        return True

    def _call(self, name: str, op: dis.Instruction) -> bool:
        stack, arg = self._stack, op.arg or 0
        match name:
            case "KW_NAMES":
                self._keywords = self._frame.code.co_consts[arg]
            case "CALL" | "CALL_KW":
                names, self._keywords = stack.pop() if name == "CALL_KW" else self._keywords, ()
                keywords = dict(zip(names, self._pop(len(names)), strict=True))
                self._apply(self._pop(2 + arg - len(names)), keywords)
            case "CALL_FUNCTION_EX":
                mapping = stack.pop() if arg & 1 or _VERSION >= (3, 14) else _NULL
                *function, args = self._pop(3)
                self._apply([*function, *ops.iterate(args)], {} if mapping is _NULL else dict(pairs_of(mapping)))
            case "BEFORE_WITH":
                manager = stack.pop()
                stack += [_Special(manager, is_exit=True), contexts.enter(manager)]
            case "LOAD_SPECIAL" if op.argrepr in ("__enter__", "__exit__"):
                stack += [_Special(stack.pop(), is_exit=op.argrepr == "__exit__"), _NULL]
            case _:
                return False
        return True

    def _apply(self, items: list[Any], keywords: dict[str, Any]) -> None:
        function, *args = (each for each in items if each is not _NULL)
        if type(function) is _Special:
            result = (contexts.leave if function.is_exit else contexts.enter)(function.manager)
        elif function is super and not args:
            code, owner = self._frame.code, self._variables[0]
            kind = self._variables[code.co_freevars.index("__class__") - len(code.co_freevars)]
            is_in_cell = code.co_varnames[0] in code.co_cellvars
            result = Super(load(kind, CONTENTS, "__class__"), load(owner, CONTENTS) if is_in_cell else owner)
        else:
            result = self._trace.call(function, args, keywords)
        self._stack.append(result)


def _complete(function: Closure, flag: int, value: Any) -> None:
    if flag == 1:
        function.defaults = value
    elif flag == 2:
        function.keyword_defaults = value
    elif flag == 8:
        function.cells = value
    else:
        function.is_annotated = True
