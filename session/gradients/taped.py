"""What rewritten code calls. It finds the code that Python would run, and runs that under the tapes."""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...compiler import protocols
from ...compiler.fronts import behind
from ...compiler.gradients import rules
from ...compiler.gradients.definitions import DEFINITIONS
from ...compiler.ir.op import OPS
from ...compiler.ir.types import IMMUTABLE_CLASS, UNBOUND_VALUE
from ...compiler.ops import derivatives, generic
from ...compiler.protocols import member
from ..codegen import descendants
from ..definition import Definition
from . import custom, opaque, recorder, sources
from .instrument import Pattern, taped_code
from .recorder import NUMERIC
from .shadows import Shadows
from .stopping import stop_gradient
from .structure import named_parameters
from .tape import NO_RULE, RECORDING, SelfTaping
from .world import MAKERS

index = np.s_
_UNTAPED = {f.__code__ for f in vars(Shadows).values() if type(f) is FunctionType}
_codes: weakref.WeakKeyDictionary[Definition, CodeType] = weakref.WeakKeyDictionary()
_rewritten: weakref.WeakValueDictionary[int, CodeType] = weakref.WeakValueDictionary()
_AWAITS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

#: These compute with no float, and only pass objects on.
_PASSIVE = frozenset(
    """len isinstance issubclass type id print range slice super callable hasattr locals globals vars dir hash
    any all object.__init__ object.__new__ list.append list.pop list.insert list.copy list.clear list.reverse
    list.index list.count list.remove tuple.index tuple.count dict.items dict.keys dict.values dict.copy
    dict.clear collections.deque.append collections.deque.appendleft set.add
    collections.deque.pop collections.deque.popleft itertools.repeat _heapq.heappush _heapq.heappop
    time.perf_counter time.time""".split()  # noqa: SIM905
)
#: For a builtin's name, what is called with it and its arguments. `taped_builtins.py` adds them.
STAND_INS: dict[str, Callable[..., Any]] = {}
SAFE_ITERABLES = (list, tuple, dict, range, str, set, frozenset, deque)


def link(callee: Any) -> Any:
    """What to call in place of `callee`."""
    if not RECORDING.tapes:
        return callee
    if (pullback := derivatives.pullback_of(callee)) is not None:
        return partial(custom.call, callee, pullback)
    own = getattr(callee, "__func__", None) if type(callee) is MethodType else callee
    if isinstance(own, SelfTaping) or any(
        callee is known for known in (stop_gradient, named_parameters, *MAKERS)
    ):
        return callee
    callee = behind(callee)
    name, receiver = rules.name_of(callee)
    if (known := _library(name, callee, receiver) if name else None) is not None:
        return known
    function = getattr(callee, "_implementation", callee) if name else callee
    if type(function) is FunctionType:
        return _function(function) or partial(
            opaque.call, name or function.__qualname__, _why(function), callee
        )
    if type(callee) is MethodType and type(callee.__func__).__name__ != "cython_function_or_method":
        linked = link(callee.__func__)
        return (
            partial(opaque.call, name, NO_RULE, callee)
            if _is_opaque(linked)
            else MethodType(linked, callee.__self__)
        )
    if type(callee) is partial:
        return partial(link(callee.func), *callee.args, **callee.keywords)
    if isinstance(callee, type) and member(type(callee), "__call__") is vars(type)["__call__"]:
        new = getattr(member(callee, "__new__"), "__func__", None)
        if _is_open(member(callee, "__init__")) or _is_open(new):
            return partial(_construct, callee)
    elif _is_open(method := behind(member(type(callee), "__call__"))):
        return MethodType(link(method), callee)
    name = name or getattr(callee, "__qualname__", None) or getattr(callee, "__name__", type(callee).__name__)
    return partial(opaque.call, name, NO_RULE, callee)


def _is_opaque(linked: Any) -> bool:
    return type(linked) is partial and linked.func is opaque.call


def _why(function: FunctionType) -> str:
    return (
        "has no derivative, since its source cannot be found" if sources.is_users_code(function) else NO_RULE
    )


def _is_open(thing: Any) -> bool:
    if type(thing) is not FunctionType or not RECORDING.tapes:
        return False
    return sources.definition_of(thing, RECORDING.tapes[-1].session) is not None


def _rewritten_copy(function: FunctionType) -> FunctionType | None:
    if (definition := sources.definition_of(function, RECORDING.tapes[-1].session)) is None:
        return None
    if definition not in _codes:
        _codes[definition] = code = taped_code(definition, sys.modules[__name__])
        _rewritten.update({id(inner): inner for inner in descendants([code])})
    code = _codes[definition]
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    copy = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    return copy


def _function(function: FunctionType) -> Any:
    if function.__code__ in _UNTAPED or function.__globals__ is globals():
        return function
    return None if function.__code__.co_flags & _AWAITS else _rewritten_copy(function)


def _library(name: str, callee: Any, receiver: tuple[Any, ...]) -> Any:
    if name in _PASSIVE:
        return callee
    if name in STAND_INS:
        return partial(STAND_INS[name], callee)
    if name in DEFINITIONS:
        return partial(_defined, name, callee, receiver)
    if (derivative := rules.rule_for(name)) is not None:
        return partial(recorder.apply, derivative, callee, receiver)
    if name.startswith("_operator.") and (op := rules.OPERATORS.get(callee)) is not None:
        return partial(in_place if op in generic.PLAIN else unary if op.name in _UNARY else binary, op.name)
    return None


def _defined(name: str, callee: Any, receiver: tuple[Any, ...], /, *arguments: Any, **keywords: Any) -> Any:
    operands = [*receiver, *arguments, *keywords.values()]
    if recorder.is_plain(operands) and not recorder.affected(operands):
        return callee(*arguments, **keywords)
    if not rules.accepts(DEFINITIONS[name], len(operands), tuple(keywords)):
        return opaque.call(name, "has no derivative with these arguments", callee, *arguments, **keywords)
    return _rewritten_copy(DEFINITIONS[name])(*receiver, *arguments, **keywords)  # type: ignore[misc]


def _construct(cls: Any, /, *arguments: Any, **keywords: Any) -> Any:
    thing = (
        object.__new__(cls)
        if cls.__new__ is object.__new__
        else link(cls.__new__)(cls, *arguments, **keywords)
    )
    if isinstance(thing, cls) and type(thing).__init__ is not object.__init__:
        link(type(thing).__init__)(thing, *arguments, **keywords)
    return thing


def users_method(thing: Any, name: str) -> Any:
    """The user's own special method, bound and linked; otherwise None."""
    found = UNBOUND_VALUE if type(thing).__flags__ & IMMUTABLE_CLASS else member(type(thing), name)
    return MethodType(link(found), thing) if _is_open(found) else None


def binary(name: str, left: Any, right: Any) -> Any:
    op: Any = OPS[name]
    if (
        type(left) in NUMERIC
        and type(right) in NUMERIC
        and recorder.is_plain(left)
        and recorder.is_plain(right)
    ):
        result = op.reference(left, right)
        if (derivative := rules.rule_for(name)) is not None and derivative.write is not None:
            recorder.record(derivative, result, [left, right])
        return result
    operands = (left, right)
    if any(isinstance(x, np.ndarray | np.generic) for x in operands) and recorder.is_plain(operands):
        if not any(isinstance(x, np.integer) for x in operands) or name != generic.MUL.name:
            return binary(
                name, *(recorder.assemble(x) if isinstance(x, list | tuple) else x for x in operands)
            )
    elif (result := _by_methods(op, left, right)) is not NotImplemented:
        return result
    if all(type(x) in (list, tuple, dict, set, int) or isinstance(x, np.integer) for x in operands):
        return op.reference(left, right)
    return opaque.call(name, recorder.no_rule_for(left, right), op.reference, left, right)


def _by_methods(op: Any, left: Any, right: Any) -> Any:
    """Where the user's classes answer an operator. Python's own numbers decline those classes."""
    operands, order = (left, right), list(protocols.operator_methods(op))
    if type(right) is not type(left) and isinstance(right, type(left)):
        order.sort(key=lambda pair: pair[0] == 0 and not pair[1].startswith("__i"))
    for position, name in order:
        thing = operands[position]
        if (method := users_method(thing, name)) is not None:
            if (result := method(operands[1 - position])) is not NotImplemented:
                return result
        elif member(type(thing), name) is not UNBOUND_VALUE and not _declines(thing, operands[1 - position]):
            break
    return NotImplemented


def _declines(thing: Any, other: Any) -> bool:
    if isinstance(thing, np.ndarray | np.generic):
        is_sequence = member(type(other), "__len__") is not UNBOUND_VALUE
        return getattr(other, "__array_ufunc__", True) is None or not (is_sequence or np.ndim(thing))
    return type(thing) in (bool, int, float, list, tuple)


def in_place(name: str, left: Any, right: Any) -> Any:
    op: Any = OPS[name]
    plain = generic.PLAIN[op].name
    if type(left) is np.ndarray and recorder.is_plain([left, right]):
        if not recorder.affected([left, right]):
            return op.reference(left, right)
        return recorder.update(left, binary(plain, left, right))
    if type(left) is list and not isinstance(right, np.ndarray | np.generic):
        return op.reference(left, iterate(right))
    special = f"__{name.removeprefix('py.')}__"
    if (method := users_method(left, special)) and (result := method(right)) is not NotImplemented:
        return result
    if method is None and member(type(left), special) is not UNBOUND_VALUE:
        return opaque.call(name, recorder.no_rule_for(left, right), op.reference, left, right)
    return binary(plain, left, right)


_UNARY = {generic.NEG.name: "__neg__", generic.POS.name: "__pos__", generic.INVERT.name: "__invert__"}


def unary(name: str, operand: Any) -> Any:
    reference: Any = OPS[name].reference
    if (method := users_method(operand, _UNARY[name])) is not None:
        return method()
    if type(operand) not in NUMERIC or not recorder.is_plain(operand):
        return opaque.call(name, recorder.no_rule_for(operand), reference, operand)
    result = reference(operand)
    if (derivative := rules.rule_for(name)) is not None:
        recorder.record(derivative, result, [operand])
    return result


def item(holder: Any, key: Any) -> Any:
    cls = type(holder)
    if cls is list or cls is tuple:
        return holder[key]
    if (cls is np.ndarray or isinstance(holder, np.floating)) and holder.dtype.kind != "O":
        return recorder.item(holder, key)
    if (method := users_method(holder, "__getitem__")) is not None:
        return method(key)
    # A table that a parameter is looked up in may hold what an earlier call computed from it.
    if isinstance(holder, list | tuple) or (
        isinstance(holder, dict) and key in holder and not recorder.affected([key])
    ):
        return holder[key]
    if isinstance(holder, dict) and key in holder:
        return looked_up(holder[key])
    return opaque.call("py.getitem", recorder.no_rule_for(holder), operator.getitem, holder, key)


def looked_up(found: Any) -> Any:
    for tape in RECORDING.tapes:
        error = tape.blame("py.getitem", "has no derivative by its key")
        for thing in opaque.reach(found).values():
            if not tape.has(thing):
                opaque.distrust(tape, thing, error)
    return found


def set_item(holder: Any, key: Any, value: Any) -> None:
    if type(holder) is np.ndarray and recorder.is_plain([holder, value]):
        recorder.store(holder, key, value)
    elif (method := users_method(holder, "__setitem__")) is not None:
        method(key, value)
    elif isinstance(holder, list | dict | deque):
        holder[key] = iterate(value) if isinstance(key, slice) else value
    else:
        opaque.call("py.setitem", recorder.no_rule_for(holder, value), operator.setitem, holder, key, value)


def attribute(holder: Any, name: str) -> Any:
    cls = type(holder)
    if cls is ModuleType:
        return getattr(holder, name)
    if cls in NUMERIC:
        return _of_number(holder, name)
    if any(tape.loss_of(holder) for tape in RECORDING.tapes):
        return opaque.call("py.getattr", NO_RULE, getattr, holder, name)
    if cls is super:
        bases = holder.__self_class__.__mro__
        found = next(
            (vars(b)[name] for b in bases[bases.index(holder.__thisclass__) + 1 :] if name in vars(b)), None
        )
        return link(found.fget)(holder.__self__) if type(found) is property else getattr(holder, name)
    if cls.__flags__ & IMMUTABLE_CLASS:
        return getattr(holder, name)
    try:
        hook = users_method(holder, "__getattribute__")
        return hook(name) if hook else _plain_attribute(holder, name)
    except AttributeError:
        if (fallback := member(cls, "__getattr__")) is UNBOUND_VALUE:
            raise
    return link(fallback)(holder, name)


def _plain_attribute(holder: Any, name: str) -> Any:
    found = member(type(holder), name)
    if isinstance(found, property) and found.fget is not None:
        return link(found.fget)(holder)
    if name not in getattr(holder, "__dict__", ()) or member(type(found), "__set__") is not UNBOUND_VALUE:
        if type(found) is functools.cached_property:
            return vars(holder).setdefault(name, link(found.func)(holder))
        if type(getter := member(type(found), "__get__")) is FunctionType:
            return link(getter)(found, holder, type(holder))
    return (
        member(type(holder), "__getattribute__")(holder, name)
        if isinstance(holder, type)
        else object.__getattribute__(holder, name)
    )


def _of_number(number: Any, name: str) -> Any:
    value = getattr(number, name)
    if callable(value) or name in ("shape", "strides", "flags") or isinstance(value, opaque.INERT):
        return value
    if np.iscomplexobj(number) or name not in ("T", "mT", "real", "imag", "base"):
        return opaque.call(f"{type(number).__name__}.{name}", NO_RULE, getattr, number, name)
    return number if name != "imag" and type(number) is not np.ndarray and name != "base" else value


def set_attribute(holder: Any, name: str, value: Any) -> None:
    if (method := users_method(holder, "__setattr__")) is not None:
        method(name, value)
    elif isinstance(holder, np.ndarray):
        for tape in recorder.affected([holder, value]):
            tape.refuse(f"setting ndarray.{name}")
        setattr(holder, name, value)
    elif type(member(type(holder), "__setattr__")) is FunctionType:
        opaque.call("py.setattr", recorder.no_rule_for(holder), setattr, holder, name, value)
    else:
        _set_plainly(setattr, holder, name, value)


def _set_plainly(setter: Any, holder: Any, name: str, value: Any) -> None:
    found = member(type(holder), name)
    if isinstance(found, property) and found.fset is not None:
        link(found.fset)(holder, value)
    elif type(descriptor := member(type(found), "__set__")) is FunctionType:
        link(descriptor)(found, holder, value)
    else:
        setter(holder, name, value)


class _Old:
    """The left operand of an augmented assignment."""

    def __init__(self, value: Any) -> None:
        self.value = value


for _op in generic.PLAIN:
    setattr(_Old, f"__{_op.name[3:]}__", lambda self, other, name=_op.name: in_place(name, self.value, other))


class Target:
    """Stands for the holder of an item or attribute that is assigned."""

    def __init__(self, holder: Any) -> None:
        object.__setattr__(self, "holder", holder)

    def __getitem__(self, key: Any) -> Any:
        return _Old(item(object.__getattribute__(self, "holder"), key))

    def __setitem__(self, key: Any, value: Any) -> None:
        set_item(object.__getattribute__(self, "holder"), key, value)

    def __getattribute__(self, name: str) -> Any:
        return _Old(attribute(object.__getattribute__(self, "holder"), name))

    def __setattr__(self, name: str, value: Any) -> None:
        set_attribute(object.__getattribute__(self, "holder"), name, value)


class Manager:
    def __init__(self, manager: Any, pattern: Pattern) -> None:
        cls = type(manager)
        if not hasattr(cls, "__enter__") or not hasattr(cls, "__exit__"):
            raise TypeError(f"{cls.__name__!r} object does not support the context manager protocol")
        self._manager, self._pattern = manager, pattern

    def __enter__(self) -> Any:
        return _unpacked(link(self._manager.__enter__)(), self._pattern)

    def __exit__(self, *details: Any) -> Any:
        return link(self._manager.__exit__)(*details)


def iterate(things: Any, pattern: Pattern = None) -> Any:
    """An iterable that gives what `things` would, each made ready to be unpacked into `pattern`."""
    if pattern is not None:
        return map(_unpacked, iterate(things), itertools.repeat(pattern))
    cls = type(things)
    if cls in SAFE_ITERABLES or not RECORDING.tapes:
        return things
    if cls is np.ndarray and things.ndim and things.dtype.kind != "O":
        return recorder.rows(things) if things.ndim == 1 and things.dtype.kind in "fc" else things
    if (method := users_method(things, "__iter__")) is not None:
        iterator = method()
        return _stepped(step) if (step := users_method(iterator, "__next__")) else iterate(iterator)
    if member(cls, "__iter__") is UNBOUND_VALUE:
        return _indexed(things) if users_method(things, "__getitem__") else things
    if cls is GeneratorType and (id(things.gi_code) in _rewritten or things.gi_code.co_filename == __file__):
        return things
    is_builtin = cls.__module__ in ("builtins", "itertools", "collections", "_collections")
    if isinstance(things, SAFE_ITERABLES) or (
        is_builtin and cls is not GeneratorType and cls is not memoryview
    ):
        return things
    if not recorder.affected(list(opaque.reach(things).values())) and cls is not GeneratorType:
        return things
    name = things.__qualname__ if cls is GeneratorType else cls.__name__
    reason = NO_RULE + ", since it was started outside the gradient" * (cls is GeneratorType)
    return _stepped(partial(opaque.call, name, reason, next, opaque.call(name, reason, iter, things)))


def _stepped(step: Callable[[], Any]) -> Iterator[Any]:
    while True:
        try:
            found = step()
        except StopIteration:
            return
        yield found


def _indexed(things: Any) -> Iterator[Any]:
    for position in itertools.count():
        try:
            found = item(things, position)
        except IndexError:
            return
        yield found


def _unpacked(value: Any, pattern: Pattern) -> Any:
    if not isinstance(pattern, tuple):
        return value
    if not any(isinstance(part, tuple) for part in pattern):
        return iterate(value)
    items = list(iterate(value))
    star = pattern.index("*") if "*" in pattern else len(pattern)
    spread = [*pattern[:star], *[None] * (len(items) - len(pattern) + 1), *pattern[star + 1 :]]
    return list(map(_unpacked, items, spread + [None] * len(items)))


def for_each(value: Any, patterns: tuple[Pattern, ...]) -> list[Any]:
    """The value, for each target of one assignment."""
    return [_unpacked(value, pattern) for pattern in patterns]


def matched(subject: Any) -> Any:
    """A class pattern would run a property where no tape sees it."""
    reached = list(opaque.reach(subject).values())
    classes = {type(x) for x in reached if sources.is_users_class(type(x))}
    if any(isinstance(found, property) for cls in classes for b in cls.__mro__ for found in vars(b).values()):
        for tape in recorder.affected(reached):
            tape.refuse("match", "has no derivative on an object with properties")
    return subject


def formatted(value: Any, conversion: int, spec: str) -> str:
    convert: Any = {-1: lambda x: x, 115: str, 114: repr, 97: ascii}[conversion]
    return opaque.call("py.format", NO_RULE, format, opaque.call("py.format", NO_RULE, convert, value), spec)


def joined(parts: tuple[str, ...]) -> str:
    return opaque.call("py.format", NO_RULE, "".join, parts)
