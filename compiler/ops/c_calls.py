"""Calls a C function of Python objects with no frame and no crossing.

That suits only a function that runs no Python code, changes nothing and never warns. If it raises, the
error is dropped and the interpreter repeats the call.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from ..ir.graph import VARIES, Node
from ..ir.op import Op, Rule
from ..ir.types import Atom, Number, Type
from ..native import objects
from ..native.builder import I64, PTR, Reg
from ..native.emit import Emit
from ..native.layout import WORD
from ..native.values import Native
from ..reasons import Reason
from . import library

_originals: dict[Op, Callable[..., Any]] = {}


def original(op: Op) -> Callable[..., Any] | None:
    """The callable that a library op stands for. None if its module has only been seen patched."""
    if op not in _originals:
        module, _, name = op.name.rpartition(".")
        found: Any = getattr(sys.modules.get(module or "builtins"), name, None)
        if library.identify(found) is op:
            _originals[op] = found
    return _originals.get(op)


def call_object(e: Emit, function: Callable[..., Any] | None, *operands: Native) -> Reg:
    """A new reference to `function(*operands)`."""
    arguments, boxes = e.variable(PTR, count=max(len(operands), 1)), []
    for position, operand in enumerate(operands):
        if operand.constant is VARIES:
            boxes.append(e.box(operand))
        arguments.store(
            boxes[-1] if operand.constant is VARIES else e.object(operand.constant), position * WORD
        )
    count = e.constant(I64, len(operands))
    result = e.call("PyObject_Vectorcall", PTR, e.object(function), arguments, count, e.null)
    for box in boxes:
        e.call("Py_DecRef", "void", box)
    return e.allocated(result)


def call_for_number(
    e: Emit, function: Callable[..., Any] | None, result: Number, *operands: Native
) -> tuple[Reg, ...]:
    ref, mismatch, done = call_object(e, function, *operands), e.label(), e.label()
    parts = objects.unbox(ref, (result,), mismatch).parts
    e.call("Py_DecRef", "void", ref)
    e.jump(done)
    e.start(mismatch)
    e.call("Py_DecRef", "void", ref)
    e.jump(e.exit_label(Reason.OVERFLOW if result.kind == "i" else Reason.TYPE))
    e.start(done)
    return parts


def through_c(op: Op, parameters: str, result: Number | Rule, samples: str) -> None:
    """Give a library op a form that calls its own callable. `result` is a number's atom, or a rule."""

    def rule(node: Node, *atoms: Atom) -> Type | list[Type] | None:
        if original(op) is None:
            return None
        return (result,) if isinstance(result, Number) else result(node, *atoms)

    @op.overload(f"{parameters} -> number", rule=rule, samples=samples, cost=30)
    def emit(e: Emit, *operands: Native) -> tuple[Reg, ...]:
        return call_for_number(e, original(op), e.result, *operands)
