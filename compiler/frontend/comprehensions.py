"""Writes a comprehension, or a generator expression and its consumer, as a function of loops.

That function is lowered, inlined, profiled and compiled as any other. Its own variables start with a dot,
as CPython's do. The consumer's steps are placed at `OUTSIDE`, since on CPython they run in no such frame.
"""

from __future__ import annotations

import ast
import builtins
import collections
import copy
import dis
import inspect
import itertools
import operator
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any, cast

from ..ir.types import IMMUTABLE_CLASS
from ..ops.generators import DOT
from ..parsing import parse
from . import consumers, means
from .consumers import HELPERS, Helpers
from .scope import COMPREHENSIONS, Scope, in_frame, needs_real_frame, statements_of

#: The columns of what the consumer does.
OUTSIDE = (0, 0)
_HAVE_NO_FRAME = sys.version_info >= (3, 12)
_NAMES = {ast.ListComp: "<listcomp>", ast.SetComp: "<setcomp>", ast.DictComp: "<dictcomp>"}
#: The variable in which a generator expression's machine keeps its first iterator.
SOURCE = f"{DOT}source"
_TAKING_KEYWORD: dict[str, list[Any]] = {"default": [min, max], "start": [sum]}
_NATIVE_ITERATORS = (
    zip,
    enumerate,
    reversed,
    itertools.combinations,
    itertools.permutations,
    itertools.product,
)
#: A call with no arguments but an iterator, whose result is returned.
_CALL_AND_RETURN = re.compile(
    re.escape(bytes([dis.opmap["CALL"]])) + b"\0+" + re.escape(bytes([dis.opmap["RETURN_VALUE"]]))
)
#: These builtins have native forms. Any other would make each key a crossing.
_NATIVE_KEYS = (abs, len, sum, min, max)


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
        named = _meaning(self.option, self.outer)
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
        mentioned = {node.id for node in _own_parts(self.inner) if isinstance(node, ast.Name)}
        wanted = mentioned - _targets(self.inner)
        return [name for name in self.outer.variables if self.is_replica or name in wanted]

    @property
    def scope(self) -> Scope:
        self._scope = self._scope or (_generator_scope if self.is_lazy else _scope_of)(self)
        return self._scope


def comprehension_at(tree: ast.AST, scope: Scope) -> Comprehension | None:
    if tree not in scope.comprehensions:
        scope.comprehensions[tree] = _recognise(tree, scope)
    found: Comprehension | None = scope.comprehensions[tree]
    return found


def generator_at(tree: ast.GeneratorExp, scope: Scope) -> Comprehension | None:
    """For one whose consumer is not written around it."""
    if (key := tree.generators[0]) not in scope.comprehensions:
        found = Comprehension(tree, tree, scope, None)
        is_possible = _can_be_a_function(found) and set(found.captured) <= set(scope.cells)
        scope.comprehensions[key] = found if is_possible else None
    known: Comprehension | None = scope.comprehensions[key]
    return known


def spread_at(starred: ast.Starred, call: ast.Call, scope: Scope) -> ast.expr:
    """What to spread for a call's last argument: for a lazy one, a `list(...)` that graphs can inline."""
    if starred not in scope.comprehensions:
        gathering = _placed("H.list(0)", call, ".", outside=False)[0].value
        gathering.args = [starred.value]
        found = comprehension_at(gathering, scope)
        is_lazy = found and not found.only_builtins and not isinstance(starred.value, ast.Name)
        scope.comprehensions[starred] = found if is_lazy else None
    known: Comprehension | None = scope.comprehensions[starred]
    return starred.value if known is None else cast("ast.expr", known.tree)


def _meaning(tree: ast.expr, scope: Scope) -> Any:
    """What a global name, or a module's attribute, means now."""
    if isinstance(tree, ast.Attribute) and getattr(tree.value, "value", None) == HELPERS:
        return getattr(Helpers, tree.attr)
    if isinstance(tree, ast.Attribute) and type(owner := _meaning(tree.value, scope)) is ModuleType:
        return vars(owner).get(tree.attr)
    if not isinstance(tree, ast.Name) or tree.id in scope.variables:
        return None
    return scope.namespace.get(tree.id, vars(builtins).get(tree.id))


def _is_at_hand(tree: ast.expr) -> bool:
    """Whether evaluating it does nothing, so that it may come before the start of a loop."""
    is_display = isinstance(tree, ast.List | ast.Tuple) and all(map(_is_at_hand, tree.elts))
    is_signed = isinstance(tree, ast.UnaryOp) and type(getattr(tree.operand, "value", "")) is int
    return is_display or is_signed or isinstance(tree, ast.Constant | ast.Name)


def _consumer_of(call: ast.AST, scope: Scope) -> tuple[Any] | None:
    """For `"".join` there is nothing to look up."""
    match call:
        case ast.Call(ast.Attribute(ast.Constant(str()), "join"), [ast.GeneratorExp()], []):
            return (None,)
        case ast.Call(callee, [ast.GeneratorExp()], []) if means.is_mean(meant := _meaning(callee, scope)):
            Helpers.mean = Helpers.mean or meant
            return (meant,) if meant is Helpers.mean else None
        case ast.Call(callee, [ast.GeneratorExp() | ast.Call() | ast.Name() as items], []):
            meant, candidates = _meaning(callee, scope), list(consumers.STEPS)
            if (meant is next and type(items) is not ast.GeneratorExp) or (
                meant is dict and not _gives_pairs(items, scope)
            ):
                return None
        case ast.Call(callee, [ast.GeneratorExp(), option], []) if _is_at_hand(option):
            meant, candidates = _meaning(callee, scope), [next, sum]
        case ast.Call(callee, [ast.GeneratorExp()], [ast.keyword(str(name), option)]) if _is_at_hand(option):
            meant, candidates = _meaning(callee, scope), _TAKING_KEYWORD.get(name, [])
        case _:
            return None
    return next(((known,) for known in candidates if known is meant and known in consumers.STEPS), None)


def _gives_pairs(items: ast.expr, scope: Scope) -> bool:
    match items:
        case ast.GeneratorExp(ast.Tuple(parts)):
            return len(parts) == 2 and not any(type(part) is ast.Starred for part in parts)
        case ast.Call(callee, parts) if not any(type(part) is ast.Starred for part in parts):
            return _meaning(callee, scope) is enumerate or (
                _meaning(callee, scope) is zip and len(parts) == 2
            )
    return False


def _makes_generators(callee: Any) -> bool:
    """A guess, for a function that returns a generator expression."""
    if type(callee) is not FunctionType:
        return False
    code = callee.__code__
    has_one = any(type(const) is CodeType and const.co_name == "<genexpr>" for const in code.co_consts)
    return inspect.isgeneratorfunction(callee) or (has_one and bool(_CALL_AND_RETURN.search(code.co_code)))


def _holds_generator(name: ast.Name, scope: Scope) -> bool:
    """A guess, by what the name has now or is assigned in this function."""
    nodes = in_frame(statements_of(scope.function)) if scope.function else ()
    values = [n.value for n in nodes if type(n) is ast.Assign and getattr(n.targets[0], "id", "") == name.id]
    return type(_meaning(name, scope)) is GeneratorType or any(
        type(value) is ast.GeneratorExp
        or (type(value) is ast.Call and _makes_generators(_meaning(value.func, scope)))
        for value in values
    )


def _over_call(tree: ast.Call, scope: Scope, consumer: Any) -> Comprehension | None:
    """A consumer of a call that makes an iterator. On CPython no frame is between the two."""
    source: Any = tree.args[0]
    callee, items, adapter = _meaning(source.func, scope), source, None
    wraps = any(callee is known for known in _NATIVE_ITERATORS)
    if callee is map or callee is filter:
        if len(source.args) != 2 or source.keywords or any(type(a) is ast.Starred for a in source.args):
            return None
        items, adapter = source.args[1], callee
    elif not wraps and not _makes_generators(callee):
        return None
    if getattr(source.args and source.args[0], "value", 0) is None and adapter:
        return None
    return Comprehension(tree, _over(items, tree), scope, consumer, adapter, only_builtins=wraps)


def _over(items: ast.expr, call: ast.Call) -> Any:
    inner = _placed("(_6 for _6 in 0)", call, ".", outside=True)[0].value
    inner.generators[0].iter = items
    return inner


def _by_key(call: ast.Call, scope: Scope) -> Comprehension | None:
    """`min`, `max` or `sorted` with a `key`, and perhaps a literal `reverse`."""
    meant, options = _meaning(call.func, scope), {keyword.arg: keyword.value for keyword in call.keywords}
    key, backwards = options.pop("key", None), options.pop("reverse", None) if meant is sorted else None
    if options or len(call.args) != 1 or not any(meant is known for known in consumers.BY_KEY):
        return None
    if backwards is not None and type(getattr(backwards, "value", None)) is not bool:
        return None
    if isinstance(call.args[0], ast.Starred | ast.GeneratorExp | ast.Set):
        return None
    match key:
        case ast.Name():
            # A function that is handed to `sorted` by name is compiled on its own, as any callback is.
            named = _meaning(key, scope)
            is_users = type(named) in (FunctionType, type(None)) and meant is not sorted
            is_foreign = not is_users and not any(named is known for known in _NATIVE_KEYS)
        case ast.Attribute(owner):
            is_foreign = issubclass(type(_meaning(owner, scope)), type)
        case _:
            is_foreign = not isinstance(key, ast.Lambda)
    if is_foreign:
        return None
    return Comprehension(call, _over(call.args[0], call), scope, meant, only_builtins=True, option=key)


def _recognise(tree: Any, scope: Scope) -> Comprehension | None:
    consumer = (None,) if type(tree) in consumers.DISPLAYS else _consumer_of(tree, scope)
    if consumer is None:
        return _by_key(tree, scope) if isinstance(tree, ast.Call) and tree.keywords else None
    inner = tree.args[0] if isinstance(tree, ast.Call) else tree
    if isinstance(inner, ast.Call):
        return _over_call(tree, scope, *consumer)
    if isinstance(inner, ast.Name):
        return (
            Comprehension(tree, _over(inner, tree), scope, *consumer)
            if _holds_generator(inner, scope)
            else None
        )
    options = [*tree.args[1:], *(named.value for named in tree.keywords)] if inner is not tree else []
    found = Comprehension(tree, inner, scope, consumer[0], option=next(iter(options), None))
    return found if _can_be_a_function(found) else None


def _can_be_a_function(found: Comprehension) -> bool:
    scope = found.outer
    parts, targets = list(_own_parts(found.inner)), _targets(found.inner)
    consumed = {node.args[0] for node in parts if _consumer_of(node, scope)}  # type: ignore[attr-defined]
    for node in parts:
        if isinstance(node, ast.NamedExpr) or getattr(node, "id", "") in ("super", "__class__"):
            return False
        # These could outlive the comprehension, and share its variables.
        if isinstance(node, ast.Lambda | ast.GeneratorExp) and node not in consumed:
            names = {getattr(part, "id", getattr(part, "arg", "")) for part in ast.walk(node)}
            if not targets.isdisjoint(names):
                return False
    unordered = any(isinstance(clause.iter, ast.Set) for clause in found.inner.generators)
    return not unordered and not needs_real_frame([found.inner], in_function=True)


def _own_parts(inner: Any) -> Iterator[ast.AST]:
    """Every node but those of the first iterable."""
    first, *others = inner.generators
    elements = [inner.key, inner.value] if isinstance(inner, ast.DictComp) else [inner.elt]
    for root in (first.target, *first.ifs, *others, *elements):
        yield from ast.walk(root)


def _targets(inner: Any) -> set[str]:
    names = (node for clause in inner.generators for node in ast.walk(clause.target))
    return {node.id for node in names if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _placed(source: str, at: Any, prefix: str, outside: bool) -> list[Any]:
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
        (loop,) = _placed("for _ in _: pass", inner, ".", False)
        loop.target, loop.body, loop.iter.id = clause.target, body, source
        loop.iter = loop.iter if clause is inner.generators[0] else clause.iter
        body = [loop]
    return body


def _generator_scope(found: Comprehension) -> Scope:
    outer, tree = found.outer, found.tree
    (function,) = _placed("def f(_): yield", tree, ".", False)
    function.args.args[0].arg, function.body[0].value.value = ".0", tree.elt
    function.body = _in_loops(tree, function.body, SOURCE)
    qualname = f"{outer.qualname}.<locals>.<genexpr>" if outer.function else "<genexpr>"
    scope = Scope("<genexpr>", qualname, outer.filename, tree.lineno, outer.future, function)
    scope.plain, scope.free = (SOURCE, *sorted(_targets(tree))), tuple(found.captured)
    scope.given, scope.passed = (SOURCE, *scope.free), 1
    scope.namespace, scope.cell, scope.children = outer.namespace, outer.cell, tuple(_through(outer.children))
    return scope


def _scope_of(found: Comprehension) -> Scope:
    outer, inner, tree, captured = found.outer, found.inner, found.tree, found.captured
    # A replica has the variables of those around it too.
    prefix = "." * (1 + max((len(name) - len(name.lstrip(".")) for name in captured), default=0))
    if hidden := _targets(inner).intersection(captured):
        inner = copy.deepcopy(inner)
        for node in _own_parts(inner):
            if isinstance(node, ast.Name) and node.id in hidden:
                node.id = prefix + node.id
    is_call = isinstance(tree, ast.Call)
    if is_call and found.consumer is None:
        parts = consumers.gathering(f"{tree.func.value.value!r}.join(_1)")
    elif found.option is not None and not found.only_builtins:
        parts = consumers.GIVEN_ONE[found.consumer]
    elif found.option is not None:
        backwards = any(keyword.arg == "reverse" and keyword.value.value for keyword in tree.keywords)
        parts = (*consumers.BY_KEY[found.consumer][:2], consumers.BY_KEY[found.consumer][2].format(backwards))
    elif is_call and found.consumer is Helpers.mean:
        parts = means.STEPS
    else:
        parts = consumers.STEPS[found.consumer] if is_call else consumers.DISPLAYS[type(tree)]
    start, step, end = (_placed(part, tree, prefix, is_call) for part in parts)
    values = {"_3": inner.key, "_2": inner.value} if isinstance(inner, ast.DictComp) else {"_2": inner.elt}
    body = []
    for name, value in values.items():
        body += _placed(f"{name} = 0", inner, prefix, False)
        body[-1].value = value
    body += step + _placed(" = ".join([*values, "None"]), inner, prefix, False)
    if found.adapter is not None:
        body = _placed(consumers.ADAPTERS[found.adapter], tree, prefix, True) + body
    (function,) = _placed("def f(): pass", inner, prefix, False)
    function.body = start + _in_loops(inner, body, f"{prefix}0") + end
    passed = [f"{prefix}0", f"{prefix}7"][: 1 + (found.adapter is not None or found.option is not None)]
    given = [*passed, *(name for name in captured if name in outer.plain)]
    scope = Scope(outer.name, outer.qualname, outer.filename, outer.first_line, outer.future, function)
    if found.is_replica:
        function.args, given = (
            outer.function.args if outer.function else function.args,
            [*given[1:], given[0]],
        )
    else:
        function.args.args = [ast.arg(".0")]
        scope.name, scope.first_line = _NAMES.get(type(inner), "<genexpr>"), inner.lineno
        scope.qualname = f"{outer.qualname}.<locals>.{scope.name}" if outer.function else scope.name
    stored = (
        n.id for n in in_frame(function.body) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    )
    scope.plain, scope.free = (
        tuple(dict.fromkeys([*given, *stored])),
        tuple(n for n in captured if n in outer.cells),
    )
    scope.given, scope.is_replica = (*passed, *captured), found.is_replica
    scope.passed = len(passed)
    scope.consumer_frames = consumers.levels_of(found.consumer)
    scope.namespace, scope.cell, scope.children = outer.namespace, outer.cell, tuple(_through(outer.children))
    return scope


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
    return bool(type(cls) is type and cls.__flags__ & IMMUTABLE_CLASS and hasattr(cls, "__iter__"))


def has_inner_loops(found: Comprehension) -> bool:
    return len(found.inner.generators) > 1 or any(
        isinstance(n, COMPREHENSIONS) for n in _own_parts(found.inner)
    )


def calls_in(found: Comprehension) -> list[ast.Call]:
    return [node for node in _own_parts(found.inner) if isinstance(node, ast.Call)]
