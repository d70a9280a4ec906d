"""Writes a comprehension, or a generator expression and its consumer, as a function of loops.

That function is lowered, inlined, profiled and compiled as any other. Its own variables start with a dot,
as CPython's do. The consumer's steps are placed at `OUTSIDE`, since on CPython they run in no such frame.
"""

from __future__ import annotations

import ast
import builtins
import collections
import copy
import operator
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..ir.types import IMMUTABLE_CLASS
from ..ops import ndindex
from ..ops.generators import DOT
from ..parsing import parse
from . import consumers, means
from .consumers import HELPERS, Helpers
from .scope import COMPREHENSIONS, Scope, in_frame

#: The columns of what the consumer does.
OUTSIDE = (0, 0)
_HAVE_NO_FRAME = sys.version_info >= (3, 12)
_NAMES = {ast.ListComp: "<listcomp>", ast.SetComp: "<setcomp>", ast.DictComp: "<dictcomp>"}
#: The variable in which a generator expression's machine keeps its first iterator.
SOURCE = f"{DOT}source"


@dataclass(eq=False)
class Comprehension:
    """`tree` is the comprehension `inner`, or the call of a consumer on what `inner` would generate."""

    tree: Any
    inner: Any
    outer: Scope
    consumer: Any
    #: The builtin `map` or `filter`, if the consumer is given one of those.
    adapter: Any = None
    #: As in `list(zip(a, b))` and `min(a, key=f)`, which are quicker as they are, except as crossings.
    only_builtins: bool = False
    #: The consumer's `key`, start or default, which is evaluated after its iterable.
    option: ast.expr | None = None
    #: Set by the session: what it keeps for the function.
    definition: Any = None
    _scope: Scope | None = None

    @property
    def expected(self) -> list[Any]:
        """What its first operands must turn out to be."""
        return [known for known in (self.consumer, self.adapter) if known is not None]

    @property
    def operands(self) -> list[ast.expr]:
        """What the outer frame evaluates: those expected, an adapter's function, and the first iterable."""
        if self.option is not None:
            return [self.tree.func, self.inner.generators[0].iter, self.option]
        if self.adapter is not None:
            return [self.tree.func, self.tree.args[0].func, *self.tree.args[0].args]
        return [*([] if self.consumer is None else [self.tree.func]), self.inner.generators[0].iter]

    def passed(self, operands: Sequence[Any]) -> list[Any]:
        """The operands that its function takes, in its order."""
        return list(operands[len(self.expected) :])[:: 1 if self.option else -1]

    def suits(self, operands: Sequence[Any]) -> bool:
        return is_plainly_iterable(self.passed(operands)[0]) and all(
            map(operator.is_, self.expected, operands)
        )

    @property
    def calls_a_key(self) -> bool:
        """Whether it is a `min` or a `max` whose key may be the user's function."""
        if not self.only_builtins or self.consumer is sorted or self.option is None:
            return False
        named = meaning_of(self.option, self.outer)
        return isinstance(self.option, ast.Lambda | ast.Name) and type(named) in (FunctionType, type(None))

    @property
    def is_lazy(self) -> bool:
        """Whether it is a generator expression alone. Its function is then a generator function."""
        return type(self.tree) is ast.GeneratorExp

    @property
    def is_replica(self) -> bool:
        """Whether CPython runs it in the outer frame, whose place and variables its function then takes."""
        return _HAVE_NO_FRAME and self.inner is self.tree and not self.is_lazy

    @property
    def captured(self) -> list[str]:
        """The outer variables that it is given after the iterable: plain ones, then cells."""
        mentioned = {node.id for node in own_parts(self.inner) if isinstance(node, ast.Name)}
        wanted = mentioned - targets_of(self.inner)
        return [name for name in self.outer.variables if self.is_replica or name in wanted]

    @property
    def scope(self) -> Scope:
        self._scope = self._scope or (_generator_scope if self.is_lazy else _scope_of)(self)
        return self._scope


def meaning_of(tree: ast.expr, scope: Scope) -> Any:
    """What a global name, or a module's attribute, means now."""
    if isinstance(tree, ast.Attribute) and getattr(tree.value, "value", None) == HELPERS:
        return getattr(Helpers, tree.attr)
    if isinstance(tree, ast.Attribute) and type(owner := meaning_of(tree.value, scope)) is ModuleType:
        return vars(owner).get(tree.attr)
    if not isinstance(tree, ast.Name) or tree.id in scope.variables:
        return None
    return scope.namespace.get(tree.id, vars(builtins).get(tree.id))


def own_parts(inner: Any) -> Iterator[ast.AST]:
    """Every node but those of the first iterable."""
    first, *others = inner.generators
    elements = [inner.key, inner.value] if isinstance(inner, ast.DictComp) else [inner.elt]
    for root in (first.target, *first.ifs, *others, *elements):
        yield from ast.walk(root)


def targets_of(inner: Any) -> set[str]:
    names = (node for clause in inner.generators for node in ast.walk(clause.target))
    return {node.id for node in names if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def placed(source: str, at: Any, prefix: str, outside: bool) -> list[Any]:
    """Statements at the position of `at`. `H` is the helpers, and a leading `_` becomes the prefix."""
    trees = parse(source).body
    columns = OUTSIDE if outside else (at.col_offset, at.end_col_offset)
    for node in (node for tree in trees for node in ast.walk(tree)):
        vars(node).update(lineno=at.lineno, end_lineno=at.lineno if outside else at.end_lineno)
        vars(node).update(col_offset=columns[0], end_col_offset=columns[1])
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "H":
            node.value = ast.Constant(HELPERS)
        elif isinstance(node, ast.Name) and node.id[0] == "_":
            node.id = prefix + node.id[1:]
    return [ast.fix_missing_locations(tree) for tree in trees]


def _in_loops(inner: Any, body: list[Any], source: str) -> list[Any]:
    for clause in reversed(inner.generators):
        for test in reversed(clause.ifs):
            body = [ast.copy_location(ast.If(test, body, []), inner)]
        (loop,) = placed("for _ in _: pass", inner, ".", False)
        loop.target, loop.body, loop.iter.id = clause.target, body, source
        loop.iter = loop.iter if clause is inner.generators[0] else clause.iter
        body = [loop]
    return body


def _generator_scope(found: Comprehension) -> Scope:
    tree = found.tree
    (function,) = placed("def f(_): yield", tree, ".", False)
    function.args.args[0].arg, function.body[0].value.value = ".0", tree.elt
    function.body = _in_loops(tree, function.body, SOURCE)
    scope = _new_scope(found, function)
    scope.plain, scope.free = (SOURCE, *sorted(targets_of(tree))), tuple(found.captured)
    scope.given, scope.passed = (SOURCE, *scope.free), 1
    return scope


def _scope_of(found: Comprehension) -> Scope:
    outer, captured = found.outer, found.captured
    # A replica has the variables of those around it too.
    prefix = "." * (1 + max((len(name) - len(name.lstrip(".")) for name in captured), default=0))
    (function,) = placed("def f(): pass", found.inner, prefix, False)
    function.body = _statements(found, _renamed(found.inner, captured, prefix), prefix)
    passed = [f"{prefix}0", f"{prefix}7"][: 1 + (found.adapter is not None or found.option is not None)]
    given = [*passed, *(name for name in captured if name in outer.plain)]
    if found.is_replica:
        function.args = outer.function.args if outer.function else function.args
        given = [*given[1:], given[0]]
    else:
        function.args.args = [ast.arg(".0")]
    names = (node for node in in_frame(function.body) if isinstance(node, ast.Name))
    stored = (node.id for node in names if isinstance(node.ctx, ast.Store))
    scope = _new_scope(found, function)
    scope.plain = tuple(dict.fromkeys([*given, *stored]))
    scope.free = tuple(name for name in captured if name in outer.cells)
    scope.given, scope.passed = (*passed, *captured), len(passed)
    scope.consumer_frames = consumers.levels_of(found.consumer)
    return scope


def _new_scope(found: Comprehension, function: ast.FunctionDef) -> Scope:
    """Named as CPython names the frame that it runs in. It has no variables yet."""
    outer = found.outer
    scope = Scope(outer.name, outer.qualname, outer.filename, outer.first_line, outer.future, function)
    scope.namespace, scope.cell, scope.children = outer.namespace, outer.cell, tuple(_through(outer.children))
    scope.is_replica = found.is_replica
    if not found.is_replica:
        scope.name, scope.first_line = _NAMES.get(type(found.inner), "<genexpr>"), found.inner.lineno
        scope.qualname = f"{outer.qualname}.<locals>.{scope.name}" if outer.function else scope.name
    return scope


def _renamed(inner: Any, captured: list[str], prefix: str) -> Any:
    """The comprehension, with a prefix on each target that would hide a captured variable."""
    if hidden := targets_of(inner).intersection(captured):
        inner = copy.deepcopy(inner)
        for node in own_parts(inner):
            if isinstance(node, ast.Name) and node.id in hidden:
                node.id = prefix + node.id
    return inner


def _steps(found: Comprehension) -> tuple[str, str, str]:
    """The source of what is done before the loops, with each item, and after them."""
    consumer = found.consumer
    if type(found.tree) in consumers.DISPLAYS:
        return consumers.DISPLAYS[type(found.tree)]
    if consumer is None:
        return consumers.gathering(f"{found.tree.func.value.value!r}.join(_1)")
    if found.option is None:
        return means.STEPS if consumer is Helpers.mean else consumers.STEPS[consumer]
    if not found.only_builtins:
        return consumers.GIVEN_ONE[consumer]
    start, step, end = consumers.BY_KEY[consumer]
    backwards = any(keyword.arg == "reverse" and keyword.value.value for keyword in found.tree.keywords)
    return start, step, end.format(backwards)


def _statements(found: Comprehension, inner: Any, prefix: str) -> list[Any]:
    is_call = isinstance(found.tree, ast.Call)
    start, step, end = (placed(part, found.tree, prefix, is_call) for part in _steps(found))
    values = {"_3": inner.key, "_2": inner.value} if isinstance(inner, ast.DictComp) else {"_2": inner.elt}
    body = placed(consumers.ADAPTERS[found.adapter], found.tree, prefix, True) if found.adapter else []
    for name, value in values.items():
        body += placed(f"{name} = 0", inner, prefix, False)
        body[-1].value = value
    body += step + placed(" = ".join([*values, "None"]), inner, prefix, False)
    return start + _in_loops(inner, body, f"{prefix}0") + end


def _through(codes: tuple[Any, ...]) -> Iterator[CodeType]:
    """These, and what is inside those that are comprehensions."""
    for code in (code for code in codes if isinstance(code, CodeType)):
        yield code
        if code.co_name in (*_NAMES.values(), "<genexpr>"):
            yield from _through(code.co_consts)


def is_plainly_iterable(thing: Any) -> bool:
    """Whether starting a loop over it runs no Python code, which would see the wrong frame."""
    cls = type(thing)
    if cls is collections.Counter:
        return cls.__iter__ is dict.__iter__
    if ndindex.is_intact(cls):
        return True  # Its `__iter__` only returns it.
    return bool(type(cls) is type and cls.__flags__ & IMMUTABLE_CLASS and hasattr(cls, "__iter__"))


def has_inner_loops(found: Comprehension) -> bool:
    return len(found.inner.generators) > 1 or any(
        isinstance(n, COMPREHENSIONS) for n in own_parts(found.inner)
    )


def calls_in(found: Comprehension) -> list[ast.Call]:
    return [node for node in own_parts(found.inner) if isinstance(node, ast.Call)]
