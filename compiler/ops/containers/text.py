"""Strings and bytes as sequences, and the methods of `str`, which are CPython's own."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...ir import types
from ...ir.graph import Node
from ...ir.op import PATTERNS, Effect, Op
from ...ir.types import Atom, Instance, Number
from ...native import container_layout as tables
from ...native import layout, objects
from ...native.builder import BIT, BYTE, I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from ...reasons import Reason
from .. import generic, iteration, library
from ..builtin_functions import FLOAT, INT, LEN
from ..c_calls import call_for_number, call_object, unless_failed
from ..numbers import as_index
from ..references import owned
from ..sequences import wrapped_index
from . import plain, rows
from .forms import READS, SCANS, WRITES, gives, gives_nothing, is_any, method, succeeded

PATTERNS["text"] = lambda atom: isinstance(atom, Instance) and plain.is_text_class(atom.cls)
_ASCII = tuple(map(chr, range(128)))
_STRINGS = "('ab', 'ab'), ('a', 'ab'), ('é', 'z'), ('', 'a'), ('b', 'a')"
_PRINTABLE = "int|float|index|f64|None|bigint|str"
#: CPython appends to a variable's string in place. Beyond this length, copying it each time would be slower.
_MAX_APPENDED_TO = 4096
_FIXED: dict[str, Any] = {"effect": Effect.NONE, "captures": True}


@LEN.overload("str|bytes -> int", rule=gives(int), samples="('aé',), ('',), (b'ab',)", **_FIXED)
@LEN.overload("bytearray -> int", rule=gives(int), samples="(bytearray(2),)", **READS)
@iteration.LENGTH.overload("str|bytes -> int", rule=gives(int), cost=0, **_FIXED)
def _length(e: Emit, text: Native) -> Reg:
    return objects.size_of(text.ref)


@generic.TRUTH.overload("str|bytes -> bool", rule=gives(bool), samples="('a',), ('',)", cost=5, **_FIXED)
def _truth(e: Emit, text: Native) -> Reg:
    return _length(e, text).ne(0)


def _is_ascii(text: Reg) -> Reg:
    return (text.load(I32, tables.STRING_STATE) & tables.STRING_IS_ASCII).eq(tables.STRING_IS_ASCII)


def _code_at(e: Emit, text: Reg, position: Reg) -> Reg:
    is_ascii, code = _is_ascii(text), e.variable(I64)
    with e.when(is_ascii):
        code.store(text.load(BYTE, position + tables.ASCII_DATA).resize(I64))
    with e.when(~is_ascii):
        code.store(e.call("PyUnicode_ReadChar", I32, text, position).resize(I64))
    return code.load(I64)


def character_at(e: Emit, text: Reg, position: Reg) -> Reg:
    """A new reference."""
    code, character = _code_at(e, text, position), e.variable(PTR)
    with e.when(code < len(_ASCII)):
        character.store(objects.incref(objects.tuple_item(e.object(_ASCII), code).load(PTR)))
    with e.when(code >= len(_ASCII)):
        character.store(e.allocated(e.call("PyUnicode_FromOrdinal", PTR, code.resize(I32))))
    return character.load(PTR)


@library.function("ord", "character, /").overload(
    "str -> int", rule=gives(int), captures=True, samples="('a',), ('\\U0001f600',), ('',), ('ab',)"
)
def _code_point(e: Emit, text: Native) -> Reg:
    e.exit_if(_length(e, text).ne(1))
    return _code_at(e, text.ref, e.constant(I64, 0))


@generic.GETITEM.overload(
    "str, bool|index -> str",
    rule=gives(str),
    captures=True,
    samples="('abc', 1), ('aé', -1), ('abc', 3), ('', -1)",
)
@iteration.AT.overload("str, int -> str", rule=gives(str), captures=True, cost=10)
def _character(e: Emit, text: Native, index: Native) -> Native:
    return owned(e, character_at(e, text.ref, wrapped_index(e, index, _length(e, text))))


def _byte_address(e: Emit, data: Native, index: Native) -> Reg:
    position = wrapped_index(e, index, _length(e, data))
    if data.atom.cls is bytes:
        return data.ref.offset(position + layout.BYTES_DATA)
    return e.call("PyByteArray_AsString", PTR, data.ref).offset(position)


@generic.GETITEM.overload(
    "bytes|bytearray, bool|index -> int",
    rule=gives(int),
    samples="(b'a\\xff', -1), (bytearray(b'a'), 0), (b'', 0)",
    **READS,
)
@iteration.AT.overload("bytes, int -> int", rule=gives(int), cost=10, **READS)
def _byte(e: Emit, data: Native, index: Native) -> Reg:
    return _byte_address(e, data, index).load(BYTE).resize(I64)


@generic.SETITEM.overload("bool|index, bytearray, bool|index -> ", rule=gives_nothing, **WRITES)
def _store_byte(e: Emit, value: Native, data: Native, index: Native) -> None:
    byte = as_index(e, value)
    e.exit_if(byte.compare("ugt", 255), Reason.BOUNDS)
    _byte_address(e, data, index).store(byte.resize(BYTE))


def _comparison(op: Op, compare: Callable[[Reg, int], Reg]) -> None:
    @op.overload("text, text -> bool", rule=gives(bool), samples=_STRINGS, cost=15, **_FIXED)
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        if op not in (generic.EQ, generic.NE):
            return compare(e.call("PyUnicode_Compare", I32, left.ref, right.ref), 0)
        same = e.variable(BIT, left.ref.eq(right.ref))
        one, other = (text.ref.load(I64, tables.STRING_HASH) for text in (left, right))
        could_be = _length(e, left).eq(_length(e, right)) & (one.eq(other) | one.eq(-1) | other.eq(-1))
        with e.when(could_be & ~same.load(BIT)):
            same.store(e.call("PyUnicode_Compare", I32, left.ref, right.ref).eq(0))
        return same.load(BIT) ^ (op is generic.NE)


for _op, _compare in generic.COMPARISONS.items():
    _comparison(_op, _compare)


@generic.ADD.overload("str, str -> str", rule=gives(str), samples=_STRINGS, cost=40, **READS)
def _concatenate(e: Emit, left: Native, right: Native) -> Native:
    e.exit_if(_length(e, left) + _length(e, right) > _MAX_APPENDED_TO)
    return owned(e, unless_failed(e, e.call("PyUnicode_Concat", PTR, left.ref, right.ref)))


@generic.IN_PLACE[ast.Add].overload("str, str -> str", rule=gives(str), cost=40, **WRITES)
def _append(e: Emit, left: Native, right: Native) -> Native:
    """A long string that nothing else has grows where it is."""
    if not e.is_last_use(value := e.node.inputs[0].current):
        return _concatenate(e, left, right)
    length, added, slot, result = _length(e, left), _length(e, right), e.slot(value), e.variable(PTR)
    with e.when(length <= _MAX_APPENDED_TO):
        result.store(unless_failed(e, e.call("PyUnicode_Concat", PTR, left.ref, right.ref)))
    with e.when(length > _MAX_APPENDED_TO):
        e.exit_if(~objects.is_last_reference(left.ref) | slot.load(PTR).ne(left.ref) | left.ref.eq(right.ref))
        e.exit_if(~_is_ascii(right.ref))
        succeeded(e, e.call("PyUnicode_Resize", I32, slot, length + added))
        result.store(slot.load(PTR))
        slot.store(e.null)
        e.call(
            "PyUnicode_CopyCharacters", I64, result.load(PTR), length, right.ref, e.constant(I64, 0), added
        )
    return owned(e, result.load(PTR))


@generic.MOD.overload(
    f"str, {_PRINTABLE}|tuple -> str",
    rule=gives(str),
    samples="('%5.2f', 0.1), ('%s-%r', ('a', None)), ('%d', 'a'), ('%d', i8(3)), ('%s', ())",
    cost=120,
    **READS,
)
def _interpolate(e: Emit, template: Native, values: Native) -> Native:
    if types.is_list_or_tuple(values.atom):
        with (
            rows.each(e, rows.of_sequence(values)) as item,
            e.when(~is_any(item, int, float, str, type(None))),
        ):
            e.exit_if(~plain.is_numeric(plain.kind_of(e, item)))
    return owned(e, call_object(e, str.__mod__, template, values))


def _through_method(op: Op, operands: str, result: type, samples: str = "") -> None:
    function = getattr(str, op.name.partition(".")[2])

    @op.overload(
        f"str, {operands} -> {result.__name__}", rule=gives(result), samples=samples, cost=50, **SCANS
    )
    def emit(e: Emit, text: Native, *others: Native) -> Any:
        e.spend(_length(e, text))
        if isinstance(e.result, Number):
            return call_for_number(e, function, e.result, text, *others)
        given = owned(e, call_object(e, function, text, *others, collects=result is not str))
        e.spend(objects.size_of(given.ref))
        return given


def _methods(names: str, parameters: str, operands: str, result: type, samples: str) -> None:
    for name in names.split():
        _through_method(method(str, name, parameters), operands, result, samples)


_RANGED = "part, start=..., end=..."
_methods("upper lower title capitalize swapcase casefold", "", "", str, "('aß É',)")
_methods(
    "isalpha isdigit isalnum isspace isupper islower isnumeric isdecimal", "", "", bool, "('a',), ('7',)"
)
_methods("strip lstrip rstrip", "characters=None", "str|None", str, "(' ab ', None), ('aba', 'a')")
_methods(
    "startswith endswith", _RANGED, "*str|tuple|index", bool, "('ab', 'a'), ('ab', ('x', 'b'), 1), ('a', 1)"
)
_methods(
    "find rfind index rindex count",
    _RANGED,
    "*str|index",
    int,
    "('abab', 'b'), ('abab', 'a', 1, -1), ('a', 'b')",
)
_methods("replace", "old, new, count=-1", "str, str, index", str, "('aba', 'a', 'xy', 1)")
_methods("removeprefix removesuffix", "part", "str", str, "('aba', 'a')")
_methods("partition rpartition", "separator", "str", tuple, "('a=b=c', '='), ('a', '')")
_methods("ljust rjust center", "width, fill=' '", "index, str", str, "('a', 4, '.')")
_methods("zfill", "width", "index", str, "('-7', 4)")
_methods("splitlines", "", "", list, "('a\\nb',)")
_methods("join", "parts", "list|tuple|str|deque", str, "(', ', ['a', 'b']), ('', ('a', 1)), ('-', 'ab')")
for _name in ("split", "rsplit"):
    _splitting = library.function(f"str.{_name}", "self, /, sep=None, maxsplit=-1")
    _through_method(
        _splitting, "str|None, index", list, "('a b  c', None, 1), ('a,b', ',', -1), ('a', '', 1)"
    )
_through_method(
    library.function("str.format", "self, /, *values"),
    f"*{_PRINTABLE}",
    str,
    "('{} {:.1f}', 'a', 0.25), ('{a}', 1)",
)


@INT.overload("str -> int", rule=gives(int), samples="(' 1_2',), ('1.0',), ('9' * 25,)", cost=90, **READS)
def _parse_int(e: Emit, text: Native) -> tuple[Reg, ...]:
    return call_for_number(e, int, types.INT, text)


def _spelt_float(node: Node, _: Atom) -> float | None:
    """As in `float("inf")`. A NaN is left alone, since containers tell two of them apart."""
    text = node.inputs[0].constant
    with suppress(ValueError):
        if type(text) is str and not math.isnan(number := float(text)):
            return number
    return None


@FLOAT.overload("str -> float", samples="('1e3',), ('-inf',), ('x',)", cost=90, decide=_spelt_float, **READS)
def _parse_float(e: Emit, text: Native) -> tuple[Reg, ...]:
    return call_for_number(e, float, types.FLOAT, text)
