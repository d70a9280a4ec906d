"""Source text for a piece of syntax."""

import ast


def spelled(tree: ast.AST) -> str:
    try:
        return ast.unparse(tree)
    except RecursionError:
        return "…"  # CPython compiles deeper nests than it can unparse.
