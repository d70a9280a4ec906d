"""Calls a C function of Python objects with no frame and no crossing.

That suits only a function that runs no Python code, changes nothing and never warns. If it raises, the
error is dropped and the interpreter repeats the call.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..ir.graph import VARIES, Node
from ..ir.op import Build, Op
from ..ir.types import Atom, Number, Type
from ..native import objects
from ..native.builder import I32, I64, PTR, Reg
from ..native.emit import Emit
from ..native.layout import WORD
from ..native.values import Native
from ..reasons import Reason
from . import library

_OWN_ERRORS = (
    ArithmeticError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    MemoryError,
    RecursionError,
)
_originals: dict[Op, Callable[..., Any]] = {}


def original(op: Op) -> Callable[..., Any] | None:
    """The callable that a library op stands for. None if its module has only been seen patched."""
    if op not in _originals:
        module, _, name = op.name.rpartition(".")
        found: Any = getattr(sys.modules.get(module or "builtins"), name, None)
        if library.identify(found) is op:
            _originals[op] = found
    return _originals.get(op)


@contextmanager
def boxed(e: Emit, *operands: Native) -> Iterator[list[Reg]]:
    """The operands as objects, for the length of a block that has no exit."""
    refs = [e.box(x) if x.constant is VARIES else e.object(x.constant) for x in operands]
    yield refs
    for operand, ref in zip(operands, refs, strict=True):
        if operand.constant is VARIES:
            e.call("Py_DecRef", "void", ref)


def unless_failed(e: Emit, ref: Reg) -> Reg:
    with e.when(ref.eq(0), rarely=True):
        # CPython runs signal handlers inside some of these calls. What they raise stays set, as it does
        # at a safepoint, because repeating the call would not bring it back.
        e.exit_if(e.call("PyErr_ExceptionMatches", I32, e.object(_OWN_ERRORS)).eq(0), Reason.CHANGED)
        e.call("PyErr_Clear", "void")
        e.jump(e.exit_label(Reason.UNUSUAL))
    return ref


def vectorcall(e: Emit, function: Any, refs: Sequence[Reg], keywords: tuple[str, ...] = ()) -> Reg:
    """A new reference to the result, or null with the error set. `keywords` names the last arguments."""
    arguments, count = e.variable(PTR, count=max(len(refs), 1)), e.constant(I64, len(refs) - len(keywords))
    for position, ref in enumerate(refs):
        arguments.store(ref, position * WORD)
    names = e.object(keywords) if keywords else e.null
    return e.call("PyObject_Vectorcall", PTR, e.object(function), arguments, count, names)


def call_object(
    e: Emit,
    function: Callable[..., Any] | None,
    *operands: Native,
    keywords: tuple[str, ...] = (),
    collects: bool = False,
) -> Reg:
    """A new reference to `function(*operands)`. `collects` says that it may make a container."""
    with boxed(e, *operands) as refs:
        call = partial(vectorcall, e, function, refs, keywords)
        result = e.without_collection(call) if collects else call()
    return unless_failed(e, result)


def call_for_number(
    e: Emit, function: Callable[..., Any] | None, result: Number, *operands: Native
) -> tuple[Reg, ...]:
    return number_from(e, call_object(e, function, *operands), result)


def call_recipe(e: Emit, recipe: Build) -> Reg:
    """A new reference to the result of nested calls, on operands that may have no object yet."""
    spill = e.spill()
    spill.push(recipe)
    return unless_failed(e, e.without_collection(lambda: spill.call("run", e.activation)))


def number_from(e: Emit, ref: Reg, result: Number) -> tuple[Reg, ...]:
    """Read a new reference as a number, and give it up."""
    mismatch, done = e.label(), e.label()
    parts = objects.unbox(ref, (result,), mismatch).parts
    e.call("Py_DecRef", "void", ref)
    e.jump(done)
    e.start(mismatch)
    e.call("Py_DecRef", "void", ref)
    e.jump(e.exit_label(Reason.OVERFLOW if result.kind == "i" else Reason.TYPE))
    e.start(done)
    return parts


def through_c(op: Op, parameters: str, result: Number, samples: str) -> None:
    """Give a library op a form that calls its own callable."""

    def rule(node: Node, *atoms: Atom) -> Type | None:
        return None if original(op) is None else (result,)

    @op.overload(f"{parameters} -> {result}", rule=rule, samples=samples, cost=30)
    def emit(e: Emit, *operands: Native) -> tuple[Reg, ...]:
        return call_for_number(e, original(op), result, *operands)
