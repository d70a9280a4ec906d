"""`cellgraph.graph`, which needs no shell."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Sequence
from types import CodeType
from typing import Any

from ...compiler.frontend.printer import to_python
from ...compiler.parsing import parse
from ..session import Session
from .listings import listing_of
from .requests import CannotShow, unwrapped
from .stages import DECLARATIONS, Section, cell_sections, function_sections, text_of

_TEXT = "the text"


class Graph:
    """What `cellgraph.graph` returns. `str()` gives its text."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self._sections = sections

    def __repr__(self) -> str:
        return text_of(self._sections)

    def python(self) -> str:
        """The same graph, written as Python. What Python has no syntax for is a call of `ir.something`."""
        return text_of([s._replace(code=to_python(s.graph).rstrip()) for s in self._sections])

    def _repr_html_(self) -> str:
        return listing_of(self._sections).html


def graph_of(session: Session | None, thing: Any, arguments: tuple[Any, ...]) -> Graph:
    if isinstance(thing, str):
        return _graph_of_text(thing, arguments)
    if not callable(thing):
        raise TypeError(f"graph() takes a function or source text, not {type(thing).__name__}")
    if (found := unwrapped(session := session or Session({}), thing)) is None:
        name = getattr(thing, "__qualname__", type(thing).__name__)
        raise CannotShow(f"{name} is not a function from your own files, or from a cell that cellgraph ran")
    return Graph(function_sections(session, *found, (arguments, {}) if arguments else None, "round2"))


def _graph_of_text(source: str, arguments: tuple[Any, ...]) -> Graph:
    session = Session({"__name__": "__main__"})
    session.describe_cell = lambda filename: _TEXT
    statements = parse(textwrap.dedent(source.removeprefix("\ufeff").replace("\r\n", "\n"))).body
    if not statements:
        raise CannotShow("the text has no statement")
    pieces: list[tuple[CodeType, ast.mod]] = []
    for tree in (ast.Module([statement], []) for statement in statements):
        code = compile(tree, "<graph>", "exec", dont_inherit=True)
        pieces.append((session.module.add_statement(code, tree)[0], tree))
    functions = [statement.name for statement in statements if isinstance(statement, ast.FunctionDef)]
    if not arguments:
        whole, *rest = cell_sections(session, _TEXT, pieces, session.journal.run, "lowered")
        only_declares = all(isinstance(statement, DECLARATIONS) for statement in statements)
        return Graph(rest if rest and only_declares else [whole, *rest])
    if not functions:
        raise CannotShow("the text defines no function to take the arguments")
    for statement, (code, _) in zip(statements, pieces, strict=True):
        if isinstance(statement, DECLARATIONS) or _assigns_literal(statement):
            exec(code, session.namespace)
    return graph_of(session, session.namespace[functions[-1]], arguments)


def _assigns_literal(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return False
    return not any(
        isinstance(node, ast.Call | ast.Attribute | ast.Subscript)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
        for part in (*getattr(statement, "targets", ()), statement.value)
        if part is not None
        for node in ast.walk(part)
    )
