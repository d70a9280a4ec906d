"""Compiles syntax trees into code that passes for the user's own."""

from __future__ import annotations

import ast
import dis
import inspect
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType
from typing import Any

from ..compiler.frontend.consumers import HELPERS, Helpers
from ..compiler.frontend.scope import FUTURE_FLAGS, Scope, bound_names
from ..compiler.ir.graph import SourceRange
from ..compiler.parsing import parse

# The user has seen these when the cell was compiled. `catch_warnings` would do, but it makes Python
# forget which warnings it has already shown. It is one entry, so that no signal can leave a part behind.
_QUIET = ("ignore", None, (SyntaxWarning, DeprecationWarning), None, 0)
#: In source text this letter stands for the dot that starts a hidden variable's name.
_DOT = "\u141f"
_LEADS_TO_WORK = frozenset(
    code
    for name, code in dis.opmap.items()
    if "CALL" in name or "BACKWARD" in name or name in ("FOR_ITER", "MAKE_FUNCTION")
)


@contextmanager
def quietly() -> Iterator[None]:
    filters: Any = warnings.filters
    filters[:0] = [_QUIET]
    try:
        yield
    finally:
        filters.remove(_QUIET)


class Splicer:
    """Lets generated code refer to objects without giving them names that the user could see."""

    def __init__(self) -> None:
        self._objects: dict[str, Any] = {HELPERS: Helpers}

    def token(self, thing: Any) -> str:
        """Source text for `thing`. It must be followed by an attribute."""
        token = next((token for token, known in self._objects.items() if known is thing), None)
        token = token or f"\0cellgraph{len(self._objects)}"
        self._objects[token] = thing
        return repr(token)

    def compile(self, tree: ast.mod, scope: Scope, mode: str, flags: int = 0) -> CodeType:
        with quietly():
            code = compile(tree, scope.filename, mode, scope.future | flags, dont_inherit=True)  # type: ignore[call-overload]
        return self._link(code, {_fingerprint(inner): inner for inner in descendants(scope.children)})

    def compile_function(
        self, scope: Scope, arguments: ast.arguments, body: list[ast.stmt], cells: Sequence[str]
    ) -> CodeType:
        """A function like `scope`'s, in which `cells` are free and names not its own are global."""
        at = SourceRange(scope.first_line, 0, scope.first_line, 0)
        parameters = {arg.arg for arg in ast.walk(arguments) if isinstance(arg, ast.arg)}
        shared = [
            name for name in bound_names(body) if name not in scope.variables and name not in parameters
        ]
        declarations = [
            f"{word} {', '.join(names)}" for word, names in (("nonlocal", cells), ("global", shared)) if names
        ]
        outer: Any = statements(
            f"def outer({', '.join(cells)}):\n def inner(): {'; '.join(declarations) or 'pass'}", at
        )[0]
        inner = outer.body[0]
        # An identifier could hide one of the user's globals.
        inner.name, inner.args, inner.body = "<inner>", arguments, inner.body + body
        code = self.compile(ast.Module([outer], []), scope, "exec")
        return inner_function(code, scope.qualname).replace(co_name=scope.name)

    def _link(self, code: CodeType, originals: dict[Any, CodeType]) -> CodeType:
        def linked(const: Any) -> Any:
            if isinstance(const, CodeType):
                # A function that the copy defines must have the code that it would have had.
                return originals.get(_fingerprint(const)) or self._link(const, originals)
            return self._objects.get(const, const) if type(const) is str else const

        return code.replace(co_consts=tuple(map(linked, code.co_consts)))


def _fingerprint(code: CodeType) -> Any:
    return code.co_name, code.co_firstlineno, code.co_linetable, code.co_freevars


def inner_function(code: CodeType, qualname: str) -> CodeType:
    """From a module's code, the function inside the one that only lends it cells, named `qualname`."""
    for _ in range(2):
        code = next(const for const in reversed(code.co_consts) if isinstance(const, CodeType))
    return _renamed(code, code.co_qualname, qualname)


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    if not code.co_qualname.startswith(old):
        return code
    consts = tuple(
        _renamed(const, old, new) if isinstance(const, CodeType) else const for const in code.co_consts
    )
    return code.replace(co_qualname=new + code.co_qualname.removeprefix(old), co_consts=consts)


def placed_at(code: CodeType, at: SourceRange) -> CodeType:
    """`code` with every instruction at one position, in the long form of CPython's location table."""

    def varint(number: int) -> bytes:
        chunks = [number >> shift & 63 for shift in range(0, max(number.bit_length(), 1), 6)]
        return bytes([*(chunk | 64 for chunk in chunks[:-1]), chunks[-1]])

    span = varint(at.end_line - at.line) + varint(at.column + 1) + varint(at.end_column + 1)
    table, rise = b"", at.line - code.co_firstlineno
    for units in range(len(code.co_code) // 2, 0, -8):
        table += bytes([0xF0 | min(units, 8) - 1]) + varint(abs(rise) << 1 | (rise < 0)) + span
        rise = 0
    return code.replace(co_linetable=table)


def raising_as_returning(code: CodeType) -> CodeType:
    """`code` with each `raise value` made a `return value`. The two instructions treat the stack alike."""
    raising, returning = bytes([dis.opmap["RAISE_VARARGS"], 1]), bytes([dis.opmap["RETURN_VALUE"], 0])
    bytecode = code.co_code
    units = (bytecode[offset : offset + 2] for offset in range(0, len(bytecode), 2))
    return code.replace(co_code=b"".join(returning if unit == raising else unit for unit in units))


def descendants(codes: Sequence[Any]) -> Iterator[CodeType]:
    for code in codes:
        if isinstance(code, CodeType):
            yield code
            yield from descendants(code.co_consts)


def defines(tree: ast.Module, code: CodeType) -> bool:
    """Whether the tree compiles to that very code, somewhere inside it."""
    try:
        compiled = compile(tree, code.co_filename, "exec", code.co_flags & FUTURE_FLAGS, dont_inherit=True)
    except SyntaxError:
        return False
    return any(_is_same_code(code, inner) for inner in descendants(compiled.co_consts))


def _is_same_code(one: CodeType, other: CodeType) -> bool:
    """Whether they do the same things at the same places in their source."""
    # `==` tells 1 from 1.0 and 0.0 from -0.0 here, but early releases of 3.11 leave the tables out of it.
    return one == other and all(
        (a.co_linetable, a.co_exceptiontable) == (b.co_linetable, b.co_exceptiontable)
        for a, b in zip(descendants([one]), descendants([other]), strict=True)
    )


def is_function_code(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_OPTIMIZED) and (
        code.co_name[0] != "<" or code.co_name == "<lambda>"
    )


def may_hold_work(code: CodeType) -> bool:
    """A quick test for a loop, a call or a definition, which spares most statements any closer look."""
    return not _LEADS_TO_WORK.isdisjoint(code.co_code[::2])


@lru_cache(maxsize=512)
def _template(source: str) -> list[ast.stmt]:
    trees = parse(source).body
    for node in ast.walk(ast.Module(trees, [])) if _DOT in source else ():
        if field := {ast.Name: "id", ast.arg: "arg"}.get(type(node)):
            setattr(node, field, re.sub(f"^{_DOT}+", lambda dots: "." * len(dots[0]), getattr(node, field)))
    return trees


def spelled(name: str) -> str:
    """A variable's name as source text for `statements`."""
    return name.replace(".", _DOT)


def _stamped(node: Any, position: dict[str, int]) -> Any:
    if type(node) is list:
        return [_stamped(item, position) for item in node]
    if not getattr(node, "_fields", None) and not isinstance(node, ast.stmt):
        return node
    copy = ast.AST.__new__(type(node))
    for name in node._fields:
        setattr(copy, name, _stamped(getattr(node, name), position))
    vars(copy).update(position)
    return copy


def statements(source: str, at: SourceRange) -> list[Any]:
    """New trees for `source`, with every node placed at `at`."""
    position = {
        "lineno": at.line,
        "col_offset": at.column,
        "end_lineno": at.end_line,
        "end_col_offset": at.end_column,
    }
    return _stamped(_template(source), position)


def expression(source: str, at: SourceRange) -> Any:
    return statements(source, at)[0].value


def bare_parameters(arguments: ast.arguments) -> ast.arguments:
    """The parameters, without the defaults and annotations that the function object holds."""

    def bare(arg: Any) -> Any:
        return arg and ast.copy_location(ast.arg(arg.arg), arg)

    groups = [
        list(map(bare, group)) for group in (arguments.posonlyargs, arguments.args, arguments.kwonlyargs)
    ]
    return ast.arguments(
        groups[0],
        groups[1],
        bare(arguments.vararg),
        groups[2],
        [None] * len(groups[2]),
        bare(arguments.kwarg),
        [],
    )
