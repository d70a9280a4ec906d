"""How one node is spelled: in Python's own syntax if that lowers to the same node, else as `ir.<op>(...)`."""

from __future__ import annotations

import ast
import keyword
import re
from typing import Any, NamedTuple

from ..ir.graph import Node, Value
from ..ir.literals import write_literal
from ..ir.op import Op
from ..ops import frame, generic, iteration, protection
from ..parsing import parse
from .expressions import is_built_at_once
from .variables import FORBIDDEN, is_identifier

#: An `if` or `not` takes the results of these as they are. Of anything else it first tests the truth.
GIVES_BOOL = generic.GIVES_BOOL | {iteration.MORE, iteration.BEFORE, frame.ENDED_BY, protection.IS_WHOLE}
#: These leave out their `name` when their operand is spelled that way.
NAMED_BY_OPERAND = (frame.BOUND, frame.LOAD_CELL)

_NOT, _COMPARISON, _UNARY, _POWER, _NUMBER, _ATOM = 1, 2, 9, 10, 11, 12
_BINARY: list[tuple[type, ...]] = [
    (ast.BitOr,),
    (ast.BitXor,),
    (ast.BitAnd,),
    (ast.LShift, ast.RShift),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.MatMult, ast.Div, ast.FloorDiv, ast.Mod),
    (ast.UAdd, ast.USub, ast.Invert),
    (ast.Pow,),
]
_PRECEDENCE = dict.fromkeys(generic.BY_SYNTAX.values(), _COMPARISON) | {
    generic.BY_SYNTAX[kind]: level for level, kinds in enumerate(_BINARY, _COMPARISON + 1) for kind in kinds
}
#: The attributes that the front end gives to the ops that have any.
_ATTRIBUTES = {
    **dict.fromkeys((generic.GETATTR, generic.SETATTR, frame.LOAD_GLOBAL, frame.STORE_GLOBAL), ("name",)),
    **dict.fromkeys((generic.GETITEM, generic.SETITEM, generic.DELITEM), ("as_tuple",)),
    generic.CALL: ("keywords",),
}
#: What an f-string can hold without escapes, on every version of Python.
_PLAIN_TEXT = re.compile(r"""[^"'\\{}]+""")
_PLAIN_FIELD = re.compile(r"""[^"'\\{}:!=#]+""")


class Text(NamedTuple):
    """An expression."""

    text: str
    value: Value
    precedence: int = _ATOM
    #: The node that is written out here, with its operands; None for a variable or a constant.
    node: Node | None = None
    parts: tuple[Text, ...] = ()

    def at(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"

    def writes(self, op: Op) -> bool:
        return self.node is not None and self.node.op is op


def attributes(node: Node) -> dict[str, Any]:
    """The attributes that say what a node does. The private ones tie it to the running program."""
    found = {key: value for key, value in node.attrs.items() if not key.startswith("_")}
    if "_text" in node.attrs:
        found["source"] = node.attrs["_text"]
        found |= {key: node.attrs[f"_{key}"] for key in ("jumps", "rebinds") if node.attrs[f"_{key}"]}
    # Round 1 only repeats here the name that the callee is loaded by.
    load = node.inputs[0].made_by(frame.LOAD_GLOBAL) if "callee" in found else None
    if load and load.attrs["name"] == found["callee"]:
        del found["callee"]
    return found


def is_plain_global(name: str) -> bool:
    return is_identifier(name) and name not in FORBIDDEN


def intrinsic_name(op: Op) -> str:
    return ".".join(["ir", *(part + "_" * keyword.iskeyword(part) for part in op.name.split("."))])


def condition(operand: Text) -> Text:
    """`operand` as the test of an `if` or a `not`."""
    if operand.writes(generic.TRUTH) and not gives_bool(operand.parts[0].value):
        return operand.parts[0]
    return operand if gives_bool(operand.value) else Text(f"ir.known_bool({operand.text})", operand.value)


def gives_bool(value: Value) -> bool:
    return value.node is not None and value.node.op in GIVES_BOOL


def assignment(target: str, source: Text) -> str:
    node = source.node
    if node and node.op in generic.PLAIN and source.parts[0].text == target and not attributes(node):
        symbol = generic.PLAIN[node.op].source(node, ["", ""]).strip()
        return f"{target} {symbol}= {source.parts[1].text}"
    return f"{target} = {source.text}"


class Speller:
    def __init__(self) -> None:
        #: The constants that have no literal. The text refers to them by position.
        self.held: list[Any] = []

    def _literal(self, thing: Any) -> str:
        return write_literal(thing, self._hold)

    def _hold(self, thing: Any) -> str:
        self.held.append(thing)
        return f"held({len(self.held) - 1}, {type(thing).__name__!r})"

    def constant(self, node: Node) -> Text:
        thing = node.attrs["value"]
        text = self._literal(thing)
        if text[0].isdigit():
            return Text(text, node.output, _NUMBER)
        # To the front end `-1` is a negation and `(1, 2)` a display.
        is_token = thing is None or thing is ... or type(thing) in (bool, str, bytes)
        return Text(text if is_token else f"ir.const({text})", node.output)

    def intrinsic(self, node: Node, parts: list[Text]) -> str:
        attrs = attributes(node)
        if (
            node.op in NAMED_BY_OPERAND
            and attrs.get("name") == parts[0].text
            and is_identifier(attrs["name"])
        ):
            del attrs["name"]
        named = [f"{key}={self._literal(value)}" for key, value in attrs.items()]
        return f"{intrinsic_name(node.op)}({', '.join([part.text for part in parts] + named)})"

    def expression(self, node: Node, parts: list[Text]) -> Text:
        """A node with one result."""
        native = _expression(node, parts) if _is_as_lowered(node) else None
        text, precedence = native or (self.intrinsic(node, parts), _ATOM)
        return Text(text, node.output, precedence, node, tuple(parts))

    def statement(self, node: Node, parts: list[Text]) -> str:
        """A node with no result."""
        native = _statement(node, parts) if _is_as_lowered(node) else None
        return native or self.intrinsic(node, parts)


def _is_as_lowered(node: Node) -> bool:
    attrs = attributes(node)
    names = [attrs["name"]] if "name" in attrs else attrs.get("keywords", ())
    return tuple(attrs) == _ATTRIBUTES.get(node.op, ()) and all(map(is_identifier, names))


def _expression(node: Node, parts: list[Text]) -> tuple[str, int] | None:
    op, operands = node.op, [part.text for part in parts]
    if level := _PRECEDENCE.get(op):
        left = level + (level in (_COMPARISON, _POWER))
        right = _UNARY if level in (_UNARY, _POWER) else level + 1
        return op.source(node, [*(part.at(left) for part in parts[:-1]), parts[-1].at(right)]), level
    if op is generic.NOT:
        return op.source(node, [condition(parts[0]).at(_NOT)]), _NOT
    if op in (generic.GETATTR, generic.CALL):
        return op.source(node, [parts[0].at(_ATOM), *operands[1:]]), _ATOM
    if op in (generic.TUPLE, generic.LIST) or (
        op is frame.LOAD_GLOBAL and is_plain_global(node.attrs["name"])
    ):
        return op.source(node, operands), _ATOM
    if op in (generic.DICT, generic.SET):
        display: Any = parse(text := op.source(node, operands), mode="eval").body
        return (text, _ATOM) if is_built_at_once(display) else None
    if op is generic.GETITEM and (subscript := _subscript(node, parts)):
        return op.source(node, subscript), _ATOM
    if op is generic.JOIN and (template := _template(parts)):
        return f'f"{template}"', _ATOM
    return None


def _statement(node: Node, parts: list[Text]) -> str | None:
    op = node.op
    if op is frame.STORE_GLOBAL and is_plain_global(node.attrs["name"]):
        return assignment(node.attrs["name"], parts[0])
    if op is generic.SETATTR:
        return op.source(node, [parts[0].text, parts[1].at(_ATOM)])
    if op is generic.DELITEM and (subscript := _subscript(node, parts)):
        return op.source(node, subscript)
    if op is generic.SETITEM and (subscript := _subscript(node, parts[1:])):
        return op.source(node, [parts[0].text, *subscript])
    return op.source(node, [part.text for part in parts]) if op is generic.RAISE else None


def _subscript(node: Node, parts: list[Text]) -> list[str] | None:
    container, *indices = parts
    # `a[(i, j)]` would be read back as two indices.
    if not node.attrs["as_tuple"] and indices[0].writes(generic.TUPLE):
        return None
    return [container.at(_ATOM), *map(_index, indices)]


def _index(index: Text) -> str:
    if not index.writes(generic.SLICE):
        return index.text
    return ":".join("" if bound.text == "None" else bound.text for bound in index.parts).removesuffix(":")


def _template(parts: list[Text] | tuple[Text, ...]) -> str | None:
    """The inside of the f-string that joins `parts`, if there is a plain one."""
    template, after_text = "", False
    for part in parts:
        text = part.value.constant if part.text[0] in "'\"" and part.node is None else None
        if text and not after_text and text.isprintable() and _PLAIN_TEXT.fullmatch(text):
            template += text
        elif field := _field(part):
            template += field
        else:
            return None
        after_text = bool(text)
    return template


def _field(part: Text) -> str | None:
    if (
        part.node is None
        or part.node.op is not generic.FORMAT
        or not _PLAIN_FIELD.fullmatch(part.parts[0].text)
    ):
        return None
    shown, *specification = part.parts
    conversion = part.node.attrs["conversion"] and f"!{part.node.attrs['conversion']}"
    if not specification:
        return f"{{{shown.text}{conversion}}}"
    inner = _template(specification[0].parts) if specification[0].writes(generic.JOIN) else None
    return f"{{{shown.text}{conversion}:{inner}}}" if inner and "{" not in inner else None
