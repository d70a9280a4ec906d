"""Functions made from a syntax tree alone, as they are after a journey to a worker or through an archive."""

from __future__ import annotations

import ast
import copy
import dis
import hashlib
import linecache
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from types import CodeType
from typing import Any

from ..compiler.frontend.scope import Function, all_arguments
from ..compiler.ir.graph import SourceRange
from ..compiler.parsing import parse
from .codegen import descendants, inner_function, quietly, statements

#: By the address of their code, the functions that cellgraph wrote: each one's tree, cell and code.
OFFERED: dict[int, tuple[ast.Module, str, Any]] = {}


def stripped(function: Function) -> Function:
    """A copy without the decorators, defaults and annotations, which have run already."""
    function = copy.deepcopy(function)
    arguments = function.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for argument in all_arguments(arguments):
        argument.annotation = None
    if not isinstance(function, ast.Lambda):
        vars(function).update(decorator_list=[], returns=None, type_params=[])
    return function


def compile_alone(
    function: Function, free: Sequence[str], filename: str, qualname: str, future: int = 0
) -> tuple[CodeType, ast.Module]:
    """Its code, in which those of `free` that it uses are cells, and a tree to know it by. Nothing is run."""
    name = getattr(function, "name", None)
    head = f"global {name}" if name and name not in free else "pass"
    outer: Any = statements(f"def outer({', '.join(free)}): {head}", SourceRange.of(function))[0]
    outer.name = "<outer>"
    outer.body.append(function if name else ast.copy_location(ast.Expr(function), function))  # type: ignore[arg-type]
    tree = ast.Module([outer], [])
    with quietly():
        code = compile(tree, filename, "exec", future, dont_inherit=True)
    return inner_function(code, qualname), tree


def compile_offered(text: str, label: str, cell: str, free: Sequence[str] = ()) -> CodeType:
    """The code of the function that cellgraph wrote as `text`. Any session that meets it may compile it.

    Tracebacks show `label` for its file, and reports show `cell`.
    """
    function: Any = parse(text).body[0]
    code, tree = compile_alone(function, free, remembered(text, label), function.name)
    address, table = id(code), OFFERED
    table[address] = tree, cell, weakref.ref(code, partial(table.pop, address))
    return code


def remembered(text: str, label: str) -> str:
    """A file name under which tracebacks find the text. No such name is looked for on the disk."""
    filename = f"<{label} {hashlib.sha256(text.encode()).hexdigest()[:8]}>"
    show_in_tracebacks(text, filename)
    return filename


def show_in_tracebacks(text: str, filename: str) -> None:
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)


def global_uses(code: CodeType) -> Iterator[tuple[str, bool]]:
    """Each use of a global in it or in its inner functions: the name, and whether that rebinds it."""
    for inner in descendants([code]):
        for step in dis.get_instructions(inner):
            if step.opname.endswith("_GLOBAL"):
                yield step.argval, step.opname != "LOAD_GLOBAL"


def local_names(code: CodeType) -> set[str]:
    """Those of its inner functions too."""
    inner = descendants([code])
    return {name for part in inner for name in (*part.co_varnames, *part.co_cellvars, *part.co_freevars)}
