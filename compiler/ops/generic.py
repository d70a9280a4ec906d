"""Python's operators and displays, on any objects. The other op modules add their typed forms."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..ir.types import ANY, Type
from . import derivatives

BY_SYNTAX: dict[type, Op] = {}
IN_PLACE: dict[type, Op] = {}
#: Maps each in-place op to the plain one, which is what it means on numbers.
PLAIN: dict[Op, Op] = {}
#: Among a call's keywords: an operand under `*`, one under `**`, and a positional one after a `*`.
ITEMS, NAMED, UNNAMED = "*", "**", ""


def expected(node: Node, *_: Any) -> Type:
    """The type rule of an op that reads an object: whatever the interpreter saw, checked natively."""
    return node.output.hint or (ANY,)


def _operator(name: str, syntax: type, template: str, reference: Callable[..., Any] | None = None) -> Op:
    BY_SYNTAX[syntax] = Op(f"py.{name}", reference or getattr(operator, f"__{name}__"), template)
    return BY_SYNTAX[syntax]


def _binary(name: str, syntax: type, symbol: str) -> Op:
    op = _operator(name, syntax, f"{{0}} {symbol} {{1}}")
    IN_PLACE[syntax] = Op(f"py.i{name}", getattr(operator, f"__i{name}__"), f"ir.i{name}({{0}}, {{1}})")
    PLAIN[IN_PLACE[syntax]] = op
    return op


ADD, SUB, MUL = _binary("add", ast.Add, "+"), _binary("sub", ast.Sub, "-"), _binary("mul", ast.Mult, "*")
TRUEDIV, FLOORDIV = _binary("truediv", ast.Div, "/"), _binary("floordiv", ast.FloorDiv, "//")
MOD, POW = _binary("mod", ast.Mod, "%"), _binary("pow", ast.Pow, "**")
MATMUL = _binary("matmul", ast.MatMult, "@")
LSHIFT, RSHIFT = _binary("lshift", ast.LShift, "<<"), _binary("rshift", ast.RShift, ">>")
AND, OR, XOR = _binary("and", ast.BitAnd, "&"), _binary("or", ast.BitOr, "|"), _binary("xor", ast.BitXor, "^")
NEG, POS = _operator("neg", ast.USub, "-{0}"), _operator("pos", ast.UAdd, "+{0}")
INVERT = _operator("invert", ast.Invert, "~{0}")

LT, LE = _operator("lt", ast.Lt, "{0} < {1}"), _operator("le", ast.LtE, "{0} <= {1}")
GT, GE = _operator("gt", ast.Gt, "{0} > {1}"), _operator("ge", ast.GtE, "{0} >= {1}")
EQ, NE = _operator("eq", ast.Eq, "{0} == {1}"), _operator("ne", ast.NotEq, "{0} != {1}")
#: Each comparison, as an operator on registers.
COMPARISONS: dict[Op, Callable[..., Any]] = {
    LT: operator.lt,
    LE: operator.le,
    GT: operator.gt,
    GE: operator.ge,
    EQ: lambda left, right: left.eq(right),
    NE: lambda left, right: left.ne(right),
}
IS = _operator("is", ast.Is, "{0} is {1}", operator.is_)
IS_NOT = _operator("is_not", ast.IsNot, "{0} is not {1}", operator.is_not)
IN = _operator("in", ast.In, "{0} in {1}", lambda item, container: item in container)
NOT_IN = _operator("not_in", ast.NotIn, "{0} not in {1}", lambda item, container: item not in container)

TRUTH = Op("py.truth", operator.truth, "True if {0} else False")
#: Its operand is a bool.
NOT = Op("py.not", operator.not_, "not {0}")
GIVES_BOOL = {TRUTH, NOT, IS, IS_NOT, IN, NOT_IN}
IS.effect = IS_NOT.effect = NOT.effect = Effect.NONE


def _items(operands: list[str]) -> str:
    return ", ".join(operands) + "," * (len(operands) == 1)


def _pairs(node: Node, operands: list[str]) -> str:
    return f"{{{', '.join(map('{}: {}'.format, operands[::2], operands[1::2]))}}}"


def _subscript(node: Node, operands: list[str]) -> str:
    return f"{operands[0]}[{_items(operands[1:]) if node.attrs['as_tuple'] else operands[1]}]"


def _call(node: Node, operands: list[str]) -> str:
    keywords = node.attrs["keywords"]
    split = len(operands) - len(keywords)
    prefixes = [word if word in (ITEMS, NAMED, UNNAMED) else f"{word}=" for word in keywords]
    named = [prefix + operand for prefix, operand in zip(prefixes, operands[split:], strict=True)]
    return f"{operands[0]}({', '.join(operands[1:split] + named)})"


def _format(node: Node, operands: list[str]) -> str:
    conversion = node.attrs["conversion"] and f"!{node.attrs['conversion']}"
    return f'f"{{{operands[0]}{conversion}' + "".join(f":{{{spec}}}" for spec in operands[1:]) + '}"'


GETATTR = Op("py.getattr", syntax="{0}.{name}")
SETATTR = Op("py.setattr", syntax="{1}.{name} = {0}")
GETITEM = Op("py.getitem", syntax=_subscript)
SETITEM = Op("py.setitem", syntax=lambda node, operands: f"{_subscript(node, operands[1:])} = {operands[0]}")
DELITEM = Op("py.delitem", syntax=lambda node, operands: f"del {_subscript(node, operands)}")
#: The callee, the positional arguments, then one value for each of `keywords`.
CALL = Op("py.call", syntax=_call)
#: One result for each target. `starred` is the position, from 1, of the one that takes the rest.
UNPACK = Op("py.unpack")

TUPLE = Op("py.tuple", lambda *items: items, lambda _, operands: f"({_items(operands)})", Effect.NONE)
LIST = Op("py.list", lambda *items: list(items), lambda _, operands: f"[{', '.join(operands)}]", Effect.NONE)
LISTED = Op("py.listed", syntax="[*{0}]")
#: Its operands are each key and then its value. These two hash, so they may run Python code.
DICT = Op("py.dict", syntax=_pairs)
SET = Op("py.set", syntax=lambda _, operands: f"{{{', '.join(operands)}}}")
SLICE = Op("py.slice", slice, "ir.slice({0}, {1}, {2})", Effect.NONE)
FORMAT = Op("py.format", syntax=_format)
JOIN = Op(
    "py.join",
    lambda *parts: "".join(parts),
    lambda _, operands: f"ir.join({', '.join(operands)})",
    Effect.NONE,
)

RAISE = Op("py.raise", syntax=lambda _, operands: f"raise {' from '.join(operands)}".strip())
FAIL_ASSERT = Op("py.fail_assert", syntax=lambda _, operands: ", ".join(["assert False", *operands]))


derivatives.elementwise(ADD, *derivatives.SUM)
derivatives.elementwise(SUB, *derivatives.DIFFERENCE)
derivatives.elementwise(MUL, *derivatives.PRODUCT)
derivatives.elementwise(TRUEDIV, *derivatives.QUOTIENT)
derivatives.elementwise(POW, *derivatives.POWER)
derivatives.elementwise(MOD, *derivatives.REMAINDER)
derivatives.elementwise(NEG, "-g")
derivatives.elementwise(POS, "g")
derivatives.flat(FLOORDIV.name)
