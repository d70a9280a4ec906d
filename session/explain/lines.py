"""Marks each line of the user's source with where it ran, its types, and why it was not native."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...compiler.frontend.scope import bound_names, in_frame, statements_of
from ...compiler.ir import op as ops
from ...compiler.ir import types
from ...compiler.ir.context import Context
from ...compiler.ir.graph import Node, Value
from ..hot_spot import HotSpot
from ..region import Region
from ..report import contexts_of
from ..session import Session
from .passages import Passage, Passages, Text, origin_of
from .verdicts import Verdict, Weight, function_verdict, loop_verdict, spot_verdict
from .wording import Cause, host_cause, with_callers

#: Where a line has several, the last of these wins. "plain" is on the host, and outside any region.
_MARKS = ("", "plain", "native", "inlined", "fused", "host")
_OUTSIDE_LOOPS = "outside any loop"
_ONLY_CONTROL = (ast.Pass, ast.Break, ast.Continue, ast.Return, ast.Try, ast.While)
_BOOKKEEPING = (ops.CHECKPOINT, ops.EXIT, ops.RECHECK, ops.UNREACHABLE, ops.CONST, *ops.TERMINATORS)


@dataclass
class Line:
    mark: str = ""
    seconds: float = 0.0
    types: dict[str, types.Type] = field(default_factory=dict)
    inlined: dict[str, None] = field(default_factory=dict)
    causes: dict[Cause, None] = field(default_factory=dict)
    #: Why it is outside any region. These two no longer hold once a region is found to have it.
    verdict: str = ""
    obstacles: dict[Cause, None] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        known = self.causes | (self.obstacles if self.mark == "plain" else {})
        causes = [cause.text for cause in known if not cause.is_secondary] or [c.text for c in known][:1]
        holds = self.verdict and self.mark == "plain" and not (causes and self.verdict == _OUTSIDE_LOOPS)
        return [self.verdict] * bool(holds) + [*self.inlined, *causes]


class Lines:
    def __init__(self, session: Session, passages: Passages, hindrance: str) -> None:
        self._session, self._passages, self._hindrance = session, passages, hindrance
        self.by_text: dict[Text, dict[int, Line]] = {}
        #: The passages to list, in the order in which they came up.
        self.listed: dict[Passage, None] = {}
        self._spans: dict[tuple[Passage, int], tuple[ast.stmt, range]] = {}

    def at(self, passage: Passage, line: int) -> Line:
        self.include(passage)
        return self.by_text.setdefault(passage.text, {}).setdefault(passage.shown(line), Line())

    def include(self, passage: Passage) -> None:
        """List it, as if all of it had run in bytecode."""
        if passage in self.listed:
            return
        self.listed[passage] = None
        statements = [
            node for node in in_frame(passage.trees) if isinstance(node, ast.stmt) and _does_work(node)
        ]
        for statement in statements:
            span = _own_lines(statement)
            self._spans |= {(passage, line): (statement, span) for line in span}
            self._mark(passage, statement.lineno, "plain")
        definition = passage.definition if passage.function is not None else None
        if definition and (definition.known_calls or definition.is_too_long):
            verdict = function_verdict(self._session, self._passages, passage)
            if verdict.weight is Weight.DECIDED and not (
                definition.known_calls and definition.known_calls.regions
            ):
                self._judge(passage, passage.trees[0].lineno, verdict)
        self._judge_statements(passage)
        for spot in list(self._session.examined):
            if spot.kind == "statements" and spot.definition is passage.definition and spot.verdict:
                self._judge(passage, spot.line, spot_verdict(self._session, self._passages, spot))

    def _judge_statements(self, passage: Passage) -> None:
        nodes: list[Any] = list(in_frame(passage.trees))
        for loop in [node for node in nodes if passage.is_loop(node)][::-1]:
            self._judge(passage, loop.lineno, loop_verdict(self._session, self._passages, passage, loop))
        for tree in filter(_does_work, passage.trees):
            if not (line := self.at(passage, tree.lineno)).verdict:
                line.verdict = self._hindrance or _OUTSIDE_LOOPS

    def _judge(self, passage: Passage, line: int, verdict: Verdict) -> None:
        self.at(passage, line).verdict = self._hindrance or verdict.cause.text
        for node, cause in verdict.obstacles:
            self.at(self._passages.of_node(node), node.range.line).obstacles[cause] = None
        if verdict.obstacles:
            self._add_types(with_callers(origin_of(verdict.obstacles[0][0]).context), as_seen=True)

    def _mark(self, passage: Passage, line: int, mark: str) -> None:
        self.include(passage)
        for number in self._spans.get((passage, line), (None, ()))[1]:
            row = self.at(passage, number)
            row.mark = max(row.mark, mark, key=_MARKS.index)

    def add_region(self, spot: HotSpot, region: Region, within: Passage | None = None) -> None:
        """With `within`, only the part of it that is that function and its callees."""
        passages, program = self._passages, region.program
        contexts = [
            context
            for context in contexts_of(program)
            if within is None
            or any(passages.of_body(outer.body) is within for outer in with_callers(context))
        ]
        for context in contexts:
            passage = passages.of_body(context.body)
            # A line may have been folded away, and so have no node left.
            for lowered in context.profile.counts if context.profile else ():
                if lowered.op not in _BOOKKEEPING:
                    self._mark(passage, lowered.range.line, "native")
            if context.caller is not None and context.caller.context in contexts:
                caller, line = passages.of_origin(context.caller), context.caller.node.range.line
                if caller is passage:
                    continue  # A comprehension.
                self._mark(caller, line, "inlined")
                self.at(caller, line).inlined[f"`{passage.name}` inlined from {passage.cell}"] = None
        for node in program.graph.walk_all():
            if node.origin is not None and node.origin.context in contexts:
                self._add_node(node)
        self._add_types(contexts, as_seen=False)
        for context in contexts:
            passage = passages.of_body(context.body)
            own = spot.trees if context.caller is None else statements_of(context.body.graph.scope.function)
            for tree in in_frame(own):
                if isinstance(tree, ast.stmt) and _does_work(tree):
                    self._settle(passage, tree)

    def _settle(self, passage: Passage, tree: ast.stmt) -> None:
        """For a statement inside a region that no node stands for."""
        if isinstance(tree, _ONLY_CONTROL) or _is_literal(tree):
            self._mark(passage, tree.lineno, "native")
        line = self.at(passage, tree.lineno)
        if line.mark == "plain":
            line.verdict = "it had not run when the code around it was compiled"

    def _add_node(self, node: Node) -> None:
        passage, line = self._passages.of_node(node), origin_of(node).node.range.line
        if node.host:
            self.at(passage, line).causes[host_cause(node, self._passages)] = None
            whole = node.attrs.get("_tree")
            for number in range(line, getattr(whole, "end_lineno", line) + 1):
                self._mark(passage, number, "host")
        elif node.build is not None and node.build.function is ops.fused:
            self._mark(passage, line, "fused")
        elif node.op not in _BOOKKEEPING:
            self._mark(passage, line, "native")

    def _add_types(self, contexts: Iterable[Context], as_seen: bool) -> None:
        """Those that native code holds, or those that the interpreter saw."""
        for context in contexts:
            passage = self._passages.of_body(context.body)
            seen = context.profile.types if context.profile else {}
            self.include(passage)
            graph, named = context.body.graph, list[tuple[Value, int]]()
            if passage.function is not None and graph.scope.function is passage.function:
                plain = set(graph.scope.parameters).intersection(graph.scope.plain)
                named += ((param, passage.function.lineno) for param in graph.params if param.name in plain)
            for node in graph.body.walk():
                statement, _ = self._spans.get((passage, node.range.line), (None, None))
                if statement is not None and not node.blocks:
                    named += ((v, statement.lineno) for v in node.outputs if v.name in _assigned(statement))
            for value, line in named:
                # A generator keeps its variables in cells, whose types say little.
                held = (
                    ()
                    if as_seen or value.name in graph.scope.cells or value not in context.values
                    else context.values[value].current.type
                )
                type_ = tuple(a for a in held if a is not types.ANY) or seen.get(value, ())
                if type_ := tuple(a for a in type_ if a not in (types.ANY, types.KEPT, types.UNBOUND)):
                    known = self.at(passage, line).types
                    known[value.name] = types.join(known.get(value.name, ()), type_)


def _is_literal(tree: ast.stmt) -> bool:
    """Whether it only names constants and variables, for which a graph has no node."""
    parts = ast.walk(tree.value) if isinstance(tree, ast.Assign) else [tree]
    return all(isinstance(part, ast.Constant | ast.Name | ast.expr_context) for part in parts)


def _does_work(tree: ast.stmt) -> bool:
    is_docstring = isinstance(tree, ast.Expr) and isinstance(tree.value, ast.Constant)
    return not is_docstring and not isinstance(
        tree, ast.Global | ast.Nonlocal | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    )


def _assigned(tree: ast.stmt) -> list[str]:
    if isinstance(tree, ast.For):
        return [name for name in bound_names([tree.target]) if name != "_"]
    return bound_names([tree]) if isinstance(tree, ast.Assign | ast.AugAssign | ast.AnnAssign) else []


def _own_lines(tree: ast.stmt) -> range:
    """Those of a simple statement, or of a compound one's first clause up to its colon."""
    if not hasattr(tree, "body") and not isinstance(tree, ast.Match):
        return range(tree.lineno, (tree.end_lineno or tree.lineno) + 1)
    heads = (part for part in ast.iter_child_nodes(tree) if isinstance(part, ast.expr))
    return range(tree.lineno, max((part.end_lineno or 0 for part in heads), default=tree.lineno) + 1)
