"""The ops of `try` and `with`."""

from __future__ import annotations

from types import FunctionType, MethodType
from typing import Any

from .. import protocols
from ..ir import types
from ..ir.op import Effect, Op
from ..native import objects
from ..native.builder import PTR
from ..native.emit import Emit
from ..native.values import Native

#: Whether a statement is left whole to the host. Either answer is right, and round 2 takes it as fixed.
IS_WHOLE = Op("handlers.are_hot", effect=Effect.READS)
#: Runs a statement's clauses for an error in its body. No graph has it: the interpreter makes it on demand.
HANDLE = Op("handlers.run")
#: A context manager's `__enter__` or `__exit__`, which only its class can give.
METHOD = Op("manager.method", syntax="ir.special_method({0}, {name!r})")


def special_method(manager: Any, name: str) -> Any:
    if (found := protocols.member(type(manager), name)) is types.UNBOUND_VALUE:
        with manager:  # CPython words the complaint.
            pass
    bind = protocols.member(type(found), "__get__")
    return found if bind is types.UNBOUND_VALUE else bind(found, manager, type(manager))


def is_worth_opening(method: Any) -> bool:
    """Whether a `with` on a manager that has this method should be split into its calls.

    A signal could come between a builtin's `__enter__` and the body, which CPython rules out, and would
    leave a lock held. NumPy's error state is one of the things that a region relies on.
    """
    function = method.__func__ if type(method) is MethodType else None
    return type(function) is FunctionType and not str(function.__module__).startswith("numpy")


@METHOD.overload(
    "unknown -> method", rule=lambda *_: (types.instance(MethodType),), effect=Effect.READS, captures=True
)
def _method(e: Emit, manager: Native) -> Native:
    found = e.call("_PyType_Lookup", PTR, objects.class_of(manager.ref), e.object(e.node.attrs["name"]))
    e.exit_if(found.eq(0))
    e.exit_if(objects.class_of(found).ne(e.object(FunctionType)))
    return e.unbox(e.new_container(lambda: e.call("PyMethod_New", PTR, found, manager.ref)))
