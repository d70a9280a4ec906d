"""An int beyond 64 bits stays an object. It is handled natively where a float comes of it."""

from __future__ import annotations

import operator

from ..ir.graph import VARIES, Node
from ..ir.op import Op
from ..ir.types import BIGINT, FLOAT, INT, Atom, Type
from ..native.builder import F64, Reg
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import Reason
from . import generic
from .c_calls import call_for_number, call_object, original
from .numbers import arithmetic, as_index

_PAIRS = """(0.1, 2 * 10**30), (-10**30, 0.5), (1e30, 10**30), (2**64 + 2049, 2.0**64), (2**64, 2.0**64),
(-2**1023, inf), (10**30, 0.0), (nan, 10**30)"""
#: Up to this a factorial takes microseconds, so a loop of them need not poll more often than any other.
_QUICK_OPERAND = 256


def _rounded(e: Emit, number: Native) -> Native:
    """As `float` rounds its other operand."""
    if number.atom is FLOAT:
        return number
    if number.constant is not VARIES and abs(number.constant) < 2**1023:
        return e.make(FLOAT, e.constant(F64, float(number.constant)))
    value = e.call("PyLong_AsDouble", F64, number.ref)
    with e.when(value.eq(-1), rarely=True):
        e.call("PyErr_Clear", "void")
        e.jump(e.exit_label(Reason.OVERFLOW))
    return e.make(FLOAT, value)


def _with_a_float(op: Op) -> None:
    def emit(e: Emit, left: Native, right: Native) -> Native:
        return e.apply(op, _rounded(e, left), _rounded(e, right))

    for operands in ("float, bigint", "bigint, float"):
        arithmetic(op, f"{operands} -> float", captures=True, samples=_PAIRS, cost=60)(emit)


def _comparison(op: Op) -> None:
    @op.overload("float, bigint -> bool", captures=True, samples=_PAIRS, cost=60)
    @op.overload("bigint, float -> bool", captures=True, cost=60)
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        """Python compares exactly. Rounding keeps the order, unless it makes the two equal."""
        first, second = _rounded(e, left).value, _rounded(e, right).value
        e.exit_if(first.eq(second))
        result: Reg = generic.COMPARISONS[op](first, second)
        return result


for _op in (generic.ADD, generic.SUB, generic.MUL, generic.TRUEDIV, generic.FLOORDIV, generic.MOD):
    _with_a_float(_op)
for _op in generic.COMPARISONS:
    _comparison(_op)


@arithmetic(
    generic.TRUEDIV,
    "int|bigint, int|bigint -> float",
    rule=lambda _, *atoms: (FLOAT,) if BIGINT in atoms else None,
    captures=True,
    samples="(1, 10**30), (10**30 + 1, 3), (10**300, 10**299), (10**30, 0)",
    cost=60,
)
def _divide(e: Emit, left: Native, right: Native) -> tuple[Reg, ...]:
    return call_for_number(e, operator.truediv, FLOAT, left, right)


def may_outgrow(op: Op, parameters: str, samples: str) -> None:
    """As `through_c`, for a function such as `math.factorial`. Once a result has been big, any may be."""

    def rule(node: Node, *_: Atom) -> Type | None:
        return None if original(op) is None else (INT, BIGINT) if BIGINT in node.output.hint else (INT,)

    @op.overload(f"{parameters} -> int|bigint", rule=rule, hands_over=True, samples=samples, cost=60)
    def emit(e: Emit, *operands: Native) -> Native:
        if BIGINT in e.results[0]:
            e.exit_if(as_index(e, operands[0]) > _QUICK_OPERAND)
        return e.unbox(e.own(call_object(e, original(op), *operands)))
