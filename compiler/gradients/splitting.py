"""Holds a short adjoint whose elements a loop stores to as separate numbers.

A store is an effect, which native code must check and perform in memory. Numbers stay in registers. An
adjoint is stored to only while nothing else has it, so no one can tell.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

from ..parsing import parse
from .flat import NAME, Var, stem_of
from .lines import Line

_LONGEST = 8
_ELEMENT_STORE = re.compile(r"(\w+)\[-?\d+\] \+?= ")


def split_short_adjoints(lines: list[Line], owners: dict[str, Var], name: Callable[[str], str]) -> None:
    every = [line for outer in lines for line in outer.walk()]
    looped = (line for loop in every if loop.is_loop for line in loop.walk())
    stored = {found[1]: None for line in looped if (found := _ELEMENT_STORE.match(line.text))}
    elements = {
        adjoint: [name(f"{stem_of(adjoint)}{n}") for n in range(length)]
        for adjoint in stored
        if adjoint in owners
        and (length := _short_length(owners[adjoint]))
        and all(_is_plain_change(line, adjoint) for line in every if adjoint in line.changes)
    }
    for line in every:
        if line.body is None and (line.target in elements or not elements.keys().isdisjoint(line.names)):
            whole = f"{line.target} = {line.text}" if line.target else line.text
            line.target, line.text = "", _split(whole, elements)


def _short_length(var: Var) -> int:
    length = (var.kind.shape[0] or 0) if var.kind.is_array and len(var.kind.shape) == 1 else 0
    return length if 1 < length <= _LONGEST else 0


def _is_plain_change(line: Line, adjoint: str) -> bool:
    """To all of it, or to one known element."""
    store = _ELEMENT_STORE.match(line.text)
    return line.text.startswith(f"{adjoint} = ") or (store is not None and store[1] == adjoint)


def _split(statement: str, elements: dict[str, list[str]]) -> str:
    if statement.endswith(" = None"):
        return NAME.sub(lambda found: " = ".join(elements.get(found[0], [found[0]])), statement)
    if (store := _ELEMENT_STORE.match(statement)) and store[1] in elements and statement.endswith("] = 0.0"):
        statement = statement.removesuffix("0.0") + "ZERO"
    return ast.unparse(_Splitter(elements).visit(parse(statement)))


class _Splitter(ast.NodeTransformer):
    def __init__(self, elements: dict[str, list[str]]) -> None:
        self._elements = elements

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        numbers = self._elements.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if numbers and re.fullmatch(r"-?\d+", index := ast.unparse(node.slice)):
            return ast.Name(numbers[int(index)], node.ctx)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self._elements:
            return node
        listed = ", ".join(self._elements[node.id])
        return parse(listed if isinstance(node.ctx, ast.Store) else f"np.array([{listed}])", mode="eval").body
