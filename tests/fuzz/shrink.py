"""Cuts a failing session down: cells, then statements, then expressions, for as long as it still fails."""

import ast
import copy
import itertools
import time


def _smaller_trees(tree):
    """Each way to make one cut, largest first."""
    for position, node in enumerate(ast.walk(tree)):
        for field, value in ast.iter_fields(node):
            for replacement in _replacements(value):
                smaller = copy.deepcopy(tree)
                target = next(other for n, other in enumerate(ast.walk(smaller)) if n == position)
                setattr(target, field, replacement)
                yield smaller


def _replacements(value):
    if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
        for n, statement in enumerate(value):
            if not isinstance(statement, ast.Pass):
                yield value[:n] + value[n + 1 :] or [ast.Pass()]
            if isinstance(statement, ast.If | ast.Try | ast.With | ast.For):
                yield value[:n] + statement.body + value[n + 1 :]
    elif isinstance(value, list) and value and isinstance(value[0], ast.expr):
        for n, item in enumerate(value):
            yield from ([*value[:n], part, *value[n + 1 :]] for part in _replacements(item))
    elif isinstance(value, ast.expr) and not isinstance(getattr(value, "ctx", None), ast.Store):
        parts = [part for part in ast.iter_child_nodes(value) if isinstance(part, ast.expr)]
        yield from parts[isinstance(value, ast.Call) :]


def _smaller_sessions(cells, source):
    for tree in _smaller_trees(ast.parse(source)):
        try:
            compile(text := ast.unparse(tree), "", "exec")
        except SyntaxError:
            continue
        yield text, [text if cell == source else cell for cell in cells]


def shrink(cells, still_fails, seconds=120):
    """The first cell, which is the prelude, stays whole."""
    deadline = time.monotonic() + seconds
    for n in reversed(range(1, len(cells))):
        if still_fails(fewer := cells[:n] + cells[n + 1 :]):
            cells = fewer
    for source in list(dict.fromkeys(cells[1:]))[::-1]:
        start = 0
        while time.monotonic() < deadline:
            candidates = itertools.islice(enumerate(_smaller_sessions(cells, source)), start, None)
            timely = itertools.takewhile(lambda _: time.monotonic() < deadline, candidates)
            found = next(((n, *pair) for n, pair in timely if still_fails(pair[1])), None)
            if found is None and start == 0:
                break
            # The cuts before this one are tried again only when there are no more after it.
            start, source, cells = found or (0, source, cells)
    return cells
