"""The front end accepts all of Python. Each graph is verified, printed and read back."""

import ast
import importlib.util
import sys
import textwrap
from pathlib import Path
from types import CodeType

import pytest

from cellgraph.compiler.frontend.lower import lower_body, lower_function, lower_loop
from cellgraph.compiler.frontend.round_trip import check_round_trip
from cellgraph.compiler.frontend.scope import (
    Function,
    Loop,
    as_compiled,
    in_frame,
    is_code_of,
    scope_of,
    statements_of,
)
from cellgraph.compiler.ir import inspection
from cellgraph.compiler.ir.verify import verify

MODULES = [
    "argparse", "ast", "asyncio.streams", "asyncio.taskgroups", "asyncio.tasks", "base64", "collections",
    "contextlib", "csv", "dataclasses", "difflib", "enum", "fractions", "functools", "heapq", "json.encoder",
    "random", "re._parser", "statistics", "string", "textwrap", "tokenize", "traceback", "typing",
]  # fmt: skip

RARE_SYNTAX = """
    async def suspends(source):
        async with source as opened, other() as (a, b):
            async for item in opened:
                yield await item
        result = [x async for x in source], await source
        for x in result:
            yield (yield x)

    def matches(subject):
        for item in subject:
            match item:
                case [1, *rest] | (2, *rest) if rest:
                    continue
                case {"key": value, **others}:
                    break
                case Point(x=0) as point:
                    return point
        else:
            return rest, value, others

    def groups(action):
        try:
            action()
        except* ValueError as errors:
            print(errors)
        return errors

    def stars(a, /, *args, key=None, **kwargs):
        first, *middle, [last, *_] = args
        for head, *tail in args:
            () = tail
        return a(*args, **kwargs), [*args], {*args}, {**kwargs}, a[*args], a[1:2, *args], a[()], a[(1,)]

    def binds(xs):
        global total
        import os.path, sys as system
        from math import pi
        total = 0
        xs.size: int
        count: int = 0
        while (n := len(xs)) > count < 10:
            found = [y := x for x in xs if (z := x)]
            del xs[0], found
        class Local(Base, metaclass=Meta):
            __private = n
            def method(self, __x):
                return super().method(self.__private, __x), lambda: __x
        def inner():
            nonlocal count
            count += 1
        return f"{y!r:>{n}} {z=} {os}{{}}", lambda q=1, *, r=pi: q, lambda: (yield), system

    for index in range(3):
        annotated: float = 1.0
        with context():
            if index:
                break
        assert index, "message"
    else:
        raise Error from None
"""

TYPE_PARAMETERS = """
    type Pair[T] = tuple[T, T]

    def generic[T: int, *Ts, **P](x: T) -> T:
        type Local = list[T]
        def inner[U](y: U): return x, y, T
        class Box[V]:
            def get(self) -> V: return V
        return inner, Local, Box
"""


def functions_in(tree, class_name=""):
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, Function):
            yield node, class_name
        yield from functions_in(node, node.name if isinstance(node, ast.ClassDef) else class_name)


def codes_in(code):
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from codes_in(constant)


def graphs_of(source, with_loops):
    """The module's body and each function that CPython kept."""
    tree = ast.parse(source)
    module = compile(tree, "<module>", "exec", dont_inherit=True)
    codes = list(codes_in(module))
    yield lower_body(scope_of(module, None), tree.body)
    bodies = [(scope_of(module, None), tree.body)]
    for function, class_name in functions_in(tree):
        if code := next((code for code in codes if is_code_of(code, function)), None):
            scope = scope_of(code, as_compiled(function, class_name))
            bodies.append((scope, statements_of(scope.function)))
            yield lower_function(scope)
    for scope, statements in bodies if with_loops else ():
        yield from (lower_loop(scope, node) for node in in_frame(statements) if isinstance(node, Loop))


def check_all(source, with_loops=False):
    graphs = list(graphs_of(source, with_loops))
    for graph in graphs:
        verify(graph)
        check_round_trip(graph)
    return [graph.name for graph in graphs]


@pytest.fixture(autouse=True)
def check_each_graph_only_once(monkeypatch):
    monkeypatch.setattr(inspection, "inspectors", [])


@pytest.mark.parametrize("module", MODULES)
def test_standard_library_module(module):
    source = Path(importlib.util.find_spec(module).origin).read_text(encoding="utf-8")
    definitions = [node for node in ast.parse(source).body if isinstance(node, Function)]
    assert set(check_all(source)) >= {"<module>", *(node.name for node in definitions)}


def test_rare_syntax():
    names = check_all(textwrap.dedent(RARE_SYNTAX), with_loops=True)
    assert set(names) >= {"suspends", "matches", "groups", "stars", "binds.<locals>.Local.method"}


@pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters came with Python 3.12")
def test_type_parameters():
    assert "generic.<locals>.inner" in check_all(textwrap.dedent(TYPE_PARAMETERS))
