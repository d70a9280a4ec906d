"""What can be told about statements before they run, from the values that they read. It runs no user code."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from ..compiler.ir import types
from ..compiler.ir.context import Body, Profile
from ..compiler.ir.graph import Node, Value
from ..compiler.ir.op import CONST
from ..compiler.ops import frame, generic
from ..compiler.passes.link import UNKNOWN, contents_of
from .shortcuts import is_plain_attribute

_SHORT = 8
_HOLDS_NO_ARRAY = frozenset(
    map(id, (type(None), bool, int, float, complex, str, bytes, range, ModuleType, BuiltinFunctionType))
)
#: Names by which code gets large arrays out of nothing. One that is missing here costs only speed.
MAKERS = frozenset(
    """arange array asarray empty eye fromfile fromfunction full genfromtxt geomspace imread indices integers
    linspace load loadtxt logspace meshgrid mgrid normal ogrid ones rand randint randn random repeat
    standard_normal tile to_numpy uniform zeros""".split()  # noqa: SIM905 - Far shorter than a list.
)


def array_class() -> Any:
    """None until the user has imported NumPy."""
    return getattr(sys.modules.get("numpy._core._multiarray_umath"), "ndarray", None)


def may_meet_arrays(code: CodeType, namespace: dict[str, Any], least: int) -> bool:
    """A quick test, by the names that `code` and the cells' functions in its reach mention."""
    if (ndarray := array_class()) is None:
        return False
    codes, seen = [code], set[str]()
    for current in codes:  # It grows as this goes.
        if not MAKERS.isdisjoint(current.co_names):
            return True
        codes += [const for const in current.co_consts if type(const) is CodeType]
        things: list[Any] = [namespace.get(name) for name in current.co_names if name not in seen]
        for thing in things:
            if type(thing) is ndarray:
                if thing.size >= least:
                    return True
            elif type(thing) is FunctionType and not thing.__closure__:
                codes += [thing.__code__] if thing.__globals__ is namespace else []
            elif id(type(thing)) not in _HOLDS_NO_ARRAY:
                return True
        seen.update(current.co_names)
    return False


def makes_array(tree: ast.AST) -> bool:
    """Whether it is a call such as `np.linspace(...)` or `rng.random(...)`."""
    return isinstance(tree, ast.Call) and getattr(tree.func, "attr", getattr(tree.func, "id", "")) in MAKERS


def attribute_of(owner: Any, name: str) -> Any:
    if type(owner) is ModuleType:
        return vars(owner).get(name, UNKNOWN)
    if type(owner) is array_class():
        return owner.T if name == "T" else UNKNOWN
    try:
        plain = is_plain_attribute(owner, name, "__getattribute__")
        return object.__getattribute__(owner, name) if plain else UNKNOWN
    except AttributeError:
        return UNKNOWN


def item_of(container: Any, key: Any) -> Any:
    if type(container) is dict and type(key) is str:
        return container.get(key, UNKNOWN)
    if (type(container) is tuple or type(container) is list) and type(key) is int:
        return container[key] if -len(container) <= key < len(container) else UNKNOWN
    return UNKNOWN


def paths_in(tree: ast.AST) -> Iterator[tuple[Any, ...]]:
    """Each name that `tree` mentions, followed by any attributes, and by constant keys in 1-tuples."""
    if path := _path(tree):
        yield path
    else:
        for child in ast.iter_child_nodes(tree):
            yield from paths_in(child)


def _path(tree: ast.AST) -> tuple[Any, ...]:
    match tree:
        case ast.Name():
            return (tree.id,)
        case ast.Attribute() if start := _path(tree.value):
            return (*start, tree.attr)
        case ast.Subscript(slice=ast.Constant(key)) if start := _path(tree.value):
            return (*start, (key,))
    return ()


def largest_array(
    paths: Sequence[tuple[Any, ...]], variables: Mapping[str, Any], namespace: dict[str, Any]
) -> int:
    """The size of the largest array on these paths, in a short tuple there, or named by a function there."""
    ndarray, largest = array_class(), -1
    for name, *steps in paths:
        thing = variables[name] if name in variables else namespace.get(name)
        for step in steps:
            if type(thing) is not ndarray:
                thing = attribute_of(thing, step) if type(step) is str else item_of(thing, *step)
        near: Any = (thing,)
        if type(thing) is tuple:
            near = thing[:_SHORT]
        elif type(thing) is FunctionType and thing.__globals__ is namespace:
            near = map(namespace.get, thing.__code__.co_names)
        for found in near:
            if type(found) is ndarray and found.size > largest:
                largest = found.size
    return largest


class _Unseen(Profile):
    """Takes every node to have run once, so that none is compiled as an exit."""

    def has_run(self, node: Node) -> bool:
        return False

    def callee(self, call: Node, body: Body) -> Profile:
        if (call, body) not in self.callees:
            self.callees[call, body] = _Unseen(dict.fromkeys(body.graph.body.walk(), 1))
        return self.callees[call, body]


def foreseen_profile(body: Body, arguments: Sequence[Any]) -> Profile:
    """In place of a run: the types of the attributes and items that `body` will read, as they are now."""
    graph = body.graph
    profile = _Unseen(dict.fromkeys(graph.body.walk(), 1))
    known: dict[Value, Any] = dict(zip(graph.params, arguments, strict=True))
    for node in graph.body.walk():
        operands, found = [known.get(value, UNKNOWN) for value in node.inputs], UNKNOWN
        if node.op is CONST:
            found = node.attrs["value"]
        elif node.op is frame.BOUND:
            found = operands[0]
        elif node.op is frame.LOAD_CELL:
            found = contents_of(operands[0])
        elif node.op is frame.LOAD_GLOBAL:
            found = graph.scope.namespace.get(node.attrs["name"], UNKNOWN)
        elif node.op is generic.GETATTR:
            found = attribute_of(operands[0], node.attrs["name"])
        elif node.op is generic.GETITEM and not node.attrs["as_tuple"]:
            found = item_of(*operands)
        if found is not UNKNOWN:
            known[node.output] = found
            if node.op in (generic.GETATTR, generic.GETITEM):
                profile.types[node.output] = (types.atom_of(found),)
    return profile
