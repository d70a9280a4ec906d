"""What `jit(f, strict=True)` refuses."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextvars import ContextVar

from ..compiler.frontend.scope import COMPREHENSIONS, Scope
from ..compiler.ir.graph import Block, Node
from ..compiler.ir.op import EXIT, LOOP
from ..compiler.passes.pipeline import Program
from ..compiler.reasons import Reason
from .errors import CompileError

#: Whether a strict call is under way.
IS_STRICT = ContextVar("is_strict", default=False)
_LOOPING = (ast.For, ast.While, *COMPREHENSIONS)


def refusal(scope: Scope, line: int, reason: str) -> CompileError:
    return CompileError(scope.qualname, scope.cell(), line, reason)


def check(program: Program) -> None:
    """Within a strict call, raise for the first thing that one of its loops leaves to the host."""
    for node, reason in _on_host(program.graph.body, False) if IS_STRICT.get() else ():
        assert node.origin is not None
        context, lowered = node.origin
        raise refusal(context.body.graph.scope, lowered.range.line, reason)


def _on_host(block: Block, in_loop: bool) -> Iterator[tuple[Node, str]]:
    for node in block.nodes:
        if node.host and (in_loop or _hides_loop(node)):
            yield node, node.host
        elif in_loop and node.op is EXIT and node.attrs["reason"] == Reason.HOST.name:
            yield node, Reason.HOST.value
        for inner in node.blocks:
            yield from _on_host(inner, in_loop or node.op is LOOP)


def _hides_loop(node: Node) -> bool:
    tree = node.attrs.get("_tree")
    return isinstance(tree, ast.AST) and any(isinstance(part, _LOOPING) for part in ast.walk(tree))
