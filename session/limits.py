"""The sizes past which code is left to CPython. Each is tested before any work that grows faster than it."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable
from types import CodeType

from ..compiler.frontend.scope import in_frame

#: In one loop's or function's own graph.
MAX_VALUES = 4000
#: Every node of a graph lists the variables of its frame.
MAX_VARIABLES = 300

TOO_LONG = "it is too long to compile quickly"
TOO_MANY_VARIABLES = f"it has more than {MAX_VARIABLES} variables"


def has_too_many_variables(code: CodeType) -> bool:
    return code.co_nlocals + len(code.co_cellvars) + len(code.co_freevars) > MAX_VARIABLES


def is_surely_too_long(trees: Iterable[ast.AST]) -> bool:
    """Without lowering it. Nearly every expression but a name becomes a value."""
    nodes = in_frame(list(trees))
    values = (node for node in nodes if isinstance(node, ast.expr) and not isinstance(node, ast.Name))
    return any(itertools.islice(values, MAX_VALUES, None))
