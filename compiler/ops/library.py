"""Recognises library callables by what they are, never by how the user spells them."""

from __future__ import annotations

import sys
import weakref
from collections import Counter
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from ..ir import types
from ..ir.op import OPS, Op

#: Python 3.15 moved the integer functions of `math` into a module of their own.
_MOVED = {"math.integer": "math", "_math_integer": "math", "numpy._core._multiarray_umath": "numpy"}
_adopted: weakref.WeakKeyDictionary[FunctionType, Op] = weakref.WeakKeyDictionary()


def function(name: str, parameters: str = "*operands") -> Op:
    """Define the op for a callable, such as `math.sin`, `len` or `list.append`.

    `parameters` reads as in a `def`, with `self` first for a method. A default of `...` means that the
    operand is left out. The callable itself is the op's reference.
    """
    return Op(name, parameters=parameters)


def adopt(thing: Any, op: Op) -> None:
    """Make a Python function, which the op has no other way to know, its callable."""
    _adopted[thing] = op


def _registered(owner: str, name: str) -> Op | None:
    op = OPS.get(f"{owner}.{name}".removeprefix("builtins."))
    return op if op is not None and op.parameters else None


def identify(thing: Any) -> Op | None:
    """The op for a function or class."""
    if type(thing) is FunctionType and thing in _adopted:
        return _adopted[thing]
    return _registered(*found) if (found := true_name(thing)) else None


def true_name(thing: Any) -> tuple[str, str] | None:
    """A callable's module and name. The object says what it is, so a patched module misleads no one."""
    cls = type(thing)
    if cls is BuiltinFunctionType and type(thing.__self__) is ModuleType:
        module = thing.__self__.__name__
        return _MOVED.get(module, module), thing.__name__
    if cls is type and (thing.__flags__ & types.IMMUTABLE_CLASS or thing is Counter):
        return thing.__module__, thing.__name__
    if (core := sys.modules.get("numpy._core._multiarray_umath")) is None:
        return None
    if cls is core.add.__class__:
        name = getattr(thing, "__name__", "")
        return ("numpy", name) if vars(core).get(name) is thing else None
    written: Any = thing._implementation if cls is core._ArrayFunctionDispatcher else thing
    if type(written) is FunctionType:
        # A wrapper can copy a function's name and module, but not its globals.
        inside = written.__globals__.get("__name__", "").startswith("numpy.")
        return (thing.__module__, written.__code__.co_name) if inside else None
    return None if written is thing else true_name(written)


def joiner_name(thing: Any) -> str:
    """For `np.r_` and `np.c_`, the name; otherwise nothing."""
    home = vars(sys.modules.get("numpy.lib._index_tricks_impl", sys))
    return next((name for name in ("r_", "c_") if name in home and home[name] is thing), "")


def is_dtype(thing: Any) -> bool:
    """Whether it is a class of numbers, or NumPy's own dtype for one."""
    if (numpy := sys.modules.get("numpy")) is None:
        return False
    if type(thing) is type:
        return thing in (bool, int, float, complex) or any(thing is n.cls for n in types.BY_CHAR.values())
    return (
        issubclass(type(thing), numpy.dtype)
        and thing.char in types.BY_CHAR
        and thing is numpy.dtype(thing.char)
    )


def method(cls: type, name: str) -> Op | None:
    return _registered(f"{cls.__module__}.{cls.__qualname__}", name)


def identify_bound(thing: Any) -> Op | None:
    """The op for a method that is already bound, such as `np.random.rand`."""
    if type(thing) not in (BuiltinFunctionType, MethodType):
        return None
    receiver = types.atom_of(thing.__self__)
    name = getattr(thing, "__name__", "")
    if not isinstance(receiver, types.Instance) or (op := method(receiver.cls, name)) is None:
        return None
    return op if type(thing) is BuiltinFunctionType or thing.__func__ is getattr(receiver.cls, name) else None
