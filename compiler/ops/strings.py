"""Formatting through the C API, so that an f-string of numbers costs no crossing.

Also `in` for a string or a constant tuple.
"""

from __future__ import annotations

from typing import Any

from ..ir import types
from ..ir.graph import Node, Value
from ..ir.op import Effect, Op
from ..ir.types import STR, Atom, Type
from ..native import objects
from ..native.builder import I32, PTR, Reg
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import Reason
from . import generic, library
from .c_calls import boxed, unless_failed
from .numbers import as_index
from .references import owned

_CONVERSIONS = {"s": "PyObject_Str", "r": "PyObject_Repr", "a": "PyObject_ASCII"}
_PRINTABLE = "number|None|bigint|str"
_THINGS = "(7,), (0.1,), (nan,), (True,), (None,), ('é',), (1j,), (f32(0.1),), (10**30,), (10**5000,)"
_STRINGS = "('ab', 'ab'), ('a', 'ab'), ('é', 'z'), ('', 'a'), ('b', 'a')"
#: NumPy's print options and the limit on an int's digits are state that the text depends on.
_MAKES_TEXT: dict[str, Any] = {"rule": lambda *_: (STR,), "effect": Effect.READS, "captures": True}


def _text(e: Emit, ref: Reg) -> Native:
    return owned(e, unless_failed(e, ref))


def _formatted(e: Emit, thing: Native, spec: Reg) -> Native:
    with boxed(e, thing) as (ref,):
        if conversion := e.node.attrs["conversion"]:
            made = e.variable(PTR, shown := e.call(_CONVERSIONS[conversion], PTR, ref))
            with e.when(shown.ne(0)):
                made.store(e.call("PyObject_Format", PTR, shown, spec))
                e.call("Py_DecRef", "void", shown)
            result = made.load(PTR)
        else:
            result = e.call("PyObject_Format", PTR, ref, spec)
    return _text(e, result)


def _literal(spec: Value) -> str | None:
    parts = (
        [part.constant for part in made.inputs] if (made := spec.made_by(generic.JOIN)) else [spec.constant]
    )
    return "".join(parts) if all(type(part) is str for part in parts) else None


# A literal specification is used as it stands, and not joined anew each time.
@generic.FORMAT.overload(
    "number, str -> str",
    rule=lambda node, *_: None if _literal(node.inputs[1]) is None else (STR,),
    effect=Effect.READS,
)
def _format_to_literal(e: Emit, thing: Native, spec: Native) -> Native:
    return _formatted(e, thing, e.object(_literal(e.node.inputs[1])))


@generic.FORMAT.overload(f"{_PRINTABLE} -> str", samples=_THINGS, **_MAKES_TEXT)
@generic.FORMAT.overload(
    f"{_PRINTABLE}, str -> str", samples="(0.1, '.3f'), (0.1, 'd'), (i8(7), '03'), ('a', '>4')", **_MAKES_TEXT
)
def _format(e: Emit, thing: Native, spec: Native | None = None) -> Native:
    return _formatted(e, thing, e.null if spec is None else spec.ref)


def _conversion(name: str) -> None:
    @library.function(name, "object, /").overload(f"{_PRINTABLE} -> str", samples=_THINGS, **_MAKES_TEXT)
    def emit(e: Emit, thing: Native) -> Native:
        with boxed(e, thing) as (ref,):
            result = e.call(_CONVERSIONS[name[0]], PTR, ref)
        return _text(e, result)


for _name in ("str", "repr", "ascii"):
    _conversion(_name)


@library.function("chr", "code, /").overload(
    "index -> str", rule=lambda *_: (STR,), samples="(97,), (0x10FFFF,), (0x110000,), (-1,), (2**32 + 97,)"
)
def _character(e: Emit, code: Native) -> Native:
    value = as_index(e, code)
    e.exit_if(value.compare("ugt", 0x10FFFF), Reason.BOUNDS)
    return _text(e, e.call("PyUnicode_FromOrdinal", PTR, value.resize(I32)))


def _listed(node: Node) -> list[Any]:
    """The items of a constant tuple on the right of `in`; empty for anything else."""
    known = node.inputs[1].constant
    items = list(known) if type(known) is tuple else []
    # A NaN would be found by its identity.
    return items if all(type(item) in (bool, int, float, str) and item == item for item in items) else []


def _comparable(node: Node, thing: Atom, container: Atom) -> Type | None:
    forms = [generic.EQ.select(node, (thing, types.atom_of(item))) for item in _listed(node)]
    return (types.BOOL,) if forms and all(forms) else None


def _membership(op: Op, negated: bool) -> None:
    @op.overload("str, str -> bool", effect=Effect.NONE, captures=True, samples=_STRINGS, cost=25)
    def in_text(e: Emit, part: Native, text: Native) -> Reg:
        return e.call("PyUnicode_Contains", I32, text.ref, part.ref).ne(0) ^ negated

    @op.overload("str, tuple -> bool", rule=_comparable, captures=True, cost=40)
    @op.overload("number, tuple -> bool", rule=_comparable, cost=40)
    def in_display(e: Emit, thing: Native, container: Native) -> Reg:
        items = (objects.constant(e, item, types.atom_of(item)) for item in _listed(e.node))
        found, *others = [e.apply(generic.EQ, thing, item).value for item in items]
        for other in others:
            found |= other
        return found ^ negated


_membership(generic.IN, negated=False)
_membership(generic.NOT_IN, negated=True)
