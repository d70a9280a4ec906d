"""Finds the syntax tree of a function in the file that it was imported from.

The file may have been edited since. So a tree counts only if it compiles to the function's own code.
"""

from __future__ import annotations

import ast
import dis
import inspect
import itertools
import linecache
import re
import tokenize
from collections.abc import Collection, Iterator
from types import CodeType
from typing import Any

from ..compiler.frontend.scope import Function, in_frame
from ..compiler.parsing import parse
from . import frames
from .codegen import defines, descendants, quietly

_NAME_BEFORE_A_BROKEN_DOT = re.compile(r"[\w)][ \t\\]*(#.*)?\n\s*\.|\.[ \t\\]*(#.*)?\n")


def tree_of(code: CodeType) -> ast.Module | None:
    """A module that defines nothing but the function `code`, inside whatever its qualified name says."""
    try:
        source, imported = _text_of(code.co_filename), _imported_names(code)
        with quietly():
            for function in _candidates(code, source):
                tree = _enclosed(function, code, imported)
                if defines(tree, code):
                    return _with_plain_calls(tree, imported)
    except (RecursionError, MemoryError):
        pass  # The parser's ways of saying that something is nested too deeply.
    except (OSError, SyntaxError, ValueError, LookupError) as error:
        if not frames.is_own_fault(error):
            raise
    return None


def _text_of(filename: str) -> str:
    try:
        with tokenize.open(filename) as file:
            return file.read()
    except FileNotFoundError:
        return "".join(linecache.getlines(filename))  # There a shell keeps its cells.


def script_tree(source: str, filename: str) -> ast.Module:
    with quietly():
        tree = parse(source, filename)
    if not _NAME_BEFORE_A_BROKEN_DOT.search(source):
        return tree
    aliases = (node for node in in_frame(tree.body) if isinstance(node, ast.alias))
    return _with_plain_calls(tree, {alias.asname or alias.name.partition(".")[0] for alias in aliases})


def _candidates(code: CodeType, source: str) -> Iterator[Function]:
    """The first is parsed from its own lines alone, which is far quicker than the whole file."""
    lines, first = source.split("\n"), code.co_firstlineno
    last = max(end or first for _, end, _, _ in code.co_positions())
    own = "\n".join(lines[first - 1 : last])
    start = "if 1:" if own[:1].isspace() else ""
    try:
        trees: list[Any] = parse(start + "\n" * (first - 1) + own).body
    except SyntaxError:
        trees = []
    yield from (tree for tree in (trees[0].body if trees and start else trees) if _is_named(tree, code))
    named: list[Any] = [node for node in ast.walk(parse(source)) if _is_named(node, code)]
    yield from (node for node in named if node.lineno - 1 <= last and first <= node.end_lineno)
    # `%autoreload` patches a changed function with code that it compiles from the unparsed definition.
    is_method = code.co_qualname != code.co_name
    for node in (node for node in named if isinstance(node, ast.FunctionDef) and first <= 1 + is_method):
        for decorators in (node.decorator_list, []):
            node.decorator_list = decorators
            text = ast.unparse(node)
            if is_method:
                text = "if 1:\n" + re.sub(r"(?m)^(?=.*\S)", "    ", text)
            tree: Any = parse(text).body[0]
            yield tree.body[0] if is_method else tree


def _is_named(node: ast.AST, code: CodeType) -> bool:
    return isinstance(node, Function) and getattr(node, "name", "<lambda>") == code.co_name


def _imported_names(code: CodeType) -> set[str]:
    """The names that the module may have imported. CPython makes no method calls on those."""
    names, receivers = set[str](), set[Any]()
    for inner in descendants([code]):
        names.update(inner.co_names, inner.co_varnames, inner.co_cellvars, inner.co_freevars)
        steps = (step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG")
        for before, step in itertools.pairwise(steps):
            is_method = step.opname == "LOAD_METHOD" or (step.opname == "LOAD_ATTR" and "|" in step.argrepr)
            if is_method and before.opname != "LOAD_ATTR" and before.opcode not in dis.hasconst:
                receivers.add(before.argval[-1] if type(before.argval) is tuple else before.argval)
    return {name for name in names - receivers if name.isidentifier()} - {"super", "__class__"}


def _enclosed(function: Function, code: CodeType, imported: Collection[str]) -> ast.Module:
    inner: ast.stmt = ast.Expr(function) if isinstance(function, ast.Lambda) else function
    ast.copy_location(inner, function)
    free = ", ".join(name for name in code.co_freevars if name != "__class__")
    around = re.findall(r"([^.]+)(\.<locals>)?\.", code.co_qualname)
    # From 3.12 a comprehension is a scope that qualified names leave out.
    for name, is_function in reversed([("<scope>", "")] * bool(code.co_flags & inspect.CO_NESTED) + around):
        outer: Any = parse(f"def _({free}): pass" if is_function or "<" in name else "class _: pass").body[0]
        outer.name, outer.body, inner = name, [inner], outer
    imports = parse(f"import {', '.join(sorted(imported))}").body if imported else []
    return ast.Module([*imports, inner], [])


def _with_plain_calls(tree: ast.Module, imported: Collection[str]) -> ast.Module:
    """A method call is reported at the line of the method's name, but a call on an import is not."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(ast.Name(name)) as callee) if (
                name in imported and callee.end_lineno != node.lineno
            ):
                either = ast.BoolOp(ast.Or(), [ast.copy_location(ast.Constant(None), callee), callee])
                node.func = ast.copy_location(either, callee)
                either.end_lineno, either.end_col_offset = (
                    callee.value.end_lineno,
                    callee.value.end_col_offset,
                )
    return tree
