"""Which names are local, and what a piece of syntax binds or does to control flow."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from types import CodeType
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Loop = ast.For | ast.While
_MAX_WRAPPERS = 4
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
FUTURE_FLAGS = 0x1FE0000
_OWN_SCOPE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_SUSPENDING = (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)
_DEBUGGING = frozenset({"breakpoint", "set_trace", "settrace", "setprofile", "embed"})
#: These reach the frame's own dictionary of locals, which only the real frame has.
_FRAME_BOUND = frozenset({"locals", "vars", "exec", "eval", "f_locals"})


@dataclass(eq=False)
class Scope:
    """The frame that a graph runs in."""

    name: str = "<module>"
    qualname: str = "<module>"
    filename: str = "<string>"
    first_line: int = 1
    #: `from __future__` flags.
    future: int = 0
    #: The definition, or None at the top level of a cell.
    function: Function | None = None
    plain: tuple[str, ...] = ()
    #: Locals that inner functions share, then variables of outer functions. Both live in cells.
    own_cells: tuple[str, ...] = ()
    free: tuple[str, ...] = ()
    #: The code of the functions, classes and comprehensions directly inside.
    children: tuple[CodeType, ...] = ()
    namespace: dict[str, Any] = field(default_factory=dict)
    #: Where the code was written, as the user would say it.
    cell: Callable[[], str] = lambda: "this cell"
    #: The `try` and `with` statements that have turned out to be better left whole to the host.
    whole: set[Any] = field(default_factory=set)
    comprehensions: dict[ast.AST, Any] = field(default_factory=dict)
    #: For a comprehension's function: its graph's parameters, and whether it takes its caller's place.
    given: tuple[str, ...] = ()
    is_replica: bool = False
    #: How many of those parameters are operands, and so surely bound.
    passed: int = 0
    #: And how many levels of the recursion limit its consumer would take on CPython.
    consumer_frames: int = 0

    @property
    def cells(self) -> tuple[str, ...]:
        return self.own_cells + self.free

    @property
    def variables(self) -> tuple[str, ...]:
        return self.plain + self.cells

    @property
    def most_at_once(self) -> int:
        """How often a chain of inlined calls may have it. One decorator's wrapper serves many functions."""
        return _MAX_WRAPPERS if self.free and self.function and self.function.args.vararg else 1

    @property
    def parameters(self) -> list[str]:
        return [] if self.function is None else [arg.arg for arg in all_arguments(self.function.args)]


def scope_of(code: CodeType, function: Function | None, **details: Any) -> Scope:
    """Describe the frame of `code`, which CPython compiled from `function` or from a cell."""
    scope = Scope(code.co_name, code.co_qualname, code.co_filename, code.co_firstlineno, **details)
    scope.future = code.co_flags & FUTURE_FLAGS
    scope.children = tuple(const for const in code.co_consts if isinstance(const, CodeType))
    if function is not None:
        scope.function = function
        body = statements_of(function)
        declared = {
            name
            for node in in_frame(body)
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }
        names = [name for name in dict.fromkeys(scope.parameters + bound_names(body)) if name not in declared]
        scope.plain = tuple(name for name in names if name not in code.co_cellvars)
        scope.own_cells = tuple(name for name in names if name in code.co_cellvars)
        scope.free = code.co_freevars
    return scope


def all_arguments(arguments: ast.arguments) -> list[ast.arg]:
    starred = [arg for arg in (arguments.vararg, arguments.kwarg) if arg is not None]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred]


def statements_of(function: Function) -> list[ast.stmt]:
    if isinstance(function, ast.Lambda):
        return [ast.copy_location(ast.Return(function.body), function.body)]
    return function.body


def in_frame(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes under `roots` in source order, but no `ctx`, nor the body of an inner function or class."""
    pending: list[Any] = list(roots)[::-1]
    while pending:
        cls: Any = type(node := pending.pop())
        # Some lists have names or gaps in them.
        if isinstance(node, ast.AST):
            yield node
            for name in _fields_in_frame(cls):
                if type(child := getattr(node, name, None)) is list:
                    pending += child[::-1]
                else:
                    pending.append(child)


@cache
def _fields_in_frame(cls: Any) -> tuple[str, ...]:
    """Last first."""
    outside = "body" if issubclass(cls, _OWN_SCOPE) else "target" if cls is ast.comprehension else ""
    leaves = ("ctx", "id", "attr", "type_comment", *cls._fields * (cls is ast.Constant))
    return tuple(name for name in cls._fields[::-1] if name != outside and name not in leaves)


def bound_names(roots: Iterable[ast.AST]) -> list[str]:
    """The names that `roots` may bind or unbind in their own frame."""
    names: list[str | None] = []
    for node in in_frame(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping):
            names.append(node.rest)
        elif isinstance(node, _NAMED):
            names.append(node.name)
    return [name for name in dict.fromkeys(names) if name]


_NAMED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)


def unbound_names(roots: Iterable[ast.AST]) -> set[str]:
    """The names that `roots` may leave without a value."""
    names = set()
    for node in in_frame(roots):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del):
            names.add(node.id)
        elif isinstance(node, ast.ExceptHandler) and node.name:
            names.add(node.name)
    return names


def escapes(roots: Iterable[ast.AST], in_loop: bool = False) -> set[type[ast.stmt]]:
    """Which of `return`, `break` and `continue` can leave `roots`."""
    found: set[type[ast.stmt]] = set()
    for node in roots:
        if isinstance(node, ast.Return) or (isinstance(node, ast.Break | ast.Continue) and not in_loop):
            found.add(type(node))
        elif isinstance(node, ast.For | ast.While | ast.AsyncFor):
            found |= escapes(node.body, in_loop=True) | escapes(node.orelse, in_loop)
        elif not isinstance(node, (ast.expr, *_OWN_SCOPE)):
            found |= escapes(ast.iter_child_nodes(node), in_loop)
    return found


def is_inside_try(tree: ast.AST, roots: Iterable[ast.AST]) -> bool:
    """Whether an exception from `tree` would run an `except` or `finally` clause of the same frame."""
    for node in in_frame(roots):
        if isinstance(node, ast.Try | ast.TryStar):
            covered = [*node.body, *node.handlers, *node.orelse] if node.finalbody else node.body
            if tree in in_frame(covered):
                return True
    return False


def needs_real_frame(roots: Iterable[ast.AST], in_function: bool) -> str:
    """Why only CPython can run `roots`; empty if a graph can."""
    for node in in_frame(roots):
        if isinstance(node, _SUSPENDING) or (isinstance(node, ast.comprehension) and node.is_async):
            return "it yields or awaits"
        name = node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
        if name in _DEBUGGING:
            return "it starts a debugger or profiler"
        if in_function and name in _FRAME_BOUND and (isinstance(node, ast.Name) or name == "f_locals"):
            return f"it uses its own frame through {name}"
        if type(node) is ast.Expr and _resizes_in_place(node):
            return "it resizes an array in place, which counts the references to it"
    return ""


def _resizes_in_place(node: ast.AST) -> bool:
    """The other functions of this name are called for their results."""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(attr="resize"), keywords=[])):
            return True
        case ast.Expr(ast.Call(ast.Attribute(attr="resize"), keywords=[ast.keyword("refcheck", check)])):
            return not isinstance(check, ast.Constant) or bool(check.value)
    return False


def as_compiled(function: Function, class_name: str) -> Function:
    """Spell out what CPython reads into a method: private names, and the arguments of `super()`."""
    if not class_name:
        return function
    prefix = f"_{class_name.lstrip('_')}" if class_name.strip("_") else ""
    function = copy.deepcopy(function)
    positional = [*function.args.posonlyargs, *function.args.args]
    own = list(in_frame(statements_of(function)))
    # There `super()` means something else on some versions, so CPython is left to read it.
    nested = {part for node in own if isinstance(node, COMPREHENSIONS) for part in ast.walk(node)}
    for node in (node for node in own if node not in nested):
        match node:
            case ast.Call(func=ast.Name(id="super"), args=[], keywords=[]) if positional:
                names = ("__class__", positional[0].arg)
                node.args = [ast.copy_location(ast.Name(name, ast.Load()), node) for name in names]

    def mangled(name: str) -> str:
        return prefix + name if name.startswith("__") and not name.endswith("__") else name

    for node in ast.walk(function):
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = list(map(mangled, node.names))
        elif spelling := {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}.get(type(node)):
            setattr(node, spelling, mangled(getattr(node, spelling)))
    return function


def has_star(items: list[ast.expr]) -> bool:
    return any(isinstance(item, ast.Starred) for item in items)


def loops_over_set_display(tree: ast.AST) -> bool:
    """CPython may make that set a constant, whose order differs from that of one built as it runs."""
    return isinstance(tree, ast.For) and isinstance(tree.iter, ast.Set)


def is_code_of(code: CodeType, node: Any) -> bool:
    """Whether `code` could have been compiled from the function, class or comprehension `node`."""
    decorators = getattr(node, "decorator_list", None)
    name = getattr(node, "name", "<lambda>")
    if (code.co_name, code.co_firstlineno) != (name, (decorators[0] if decorators else node).lineno):
        return False
    if not isinstance(node, ast.Lambda):
        return True
    # Lambdas may share a line, but the last instruction of each spans its own body.
    body = node.body
    spans = [span for span in code.co_positions() if span[2] or span[3]]
    inside = [
        (body.lineno, body.col_offset) <= (line, column)
        and (end, end_column) <= (body.end_lineno, body.end_col_offset)
        for line, end, column, end_column in spans
        if (line, column) != (node.lineno, node.col_offset)
    ]
    nested = any(isinstance(const, CodeType) and const.co_name == name for const in code.co_consts)
    has_nested = any(isinstance(inner, ast.Lambda) for inner in ast.walk(body))
    return bool(inside) and all(inside) and (nested or not has_nested)
