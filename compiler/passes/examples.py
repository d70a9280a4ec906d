"""Finds a live object like the one that a value will hold, for code that has not run yet.

A loop over a list of particles most likely meets ones like the first. So an arm that the profile missed
is compiled with the rest, behind the usual guards, and reaching it costs no second compilation.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Collection
from itertools import islice
from typing import Any

from .. import protocols
from ..ir.graph import VARIES, Node, Value
from ..ir.op import LOOP
from ..ir.types import MAX_TUPLE, UNBOUND_VALUE, ObjectVector, atom_of
from ..ops import frame, generic, instances, iteration, recipes
from .link import UNKNOWN, Links

_TABLES = (dict, defaultdict, Counter)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_SAMPLED, _SAMPLED_INSTANCES, _MAX_RECORD = 8, 256, 32
_TAKING = ("choice", "get", "pop", "popleft", "heappop")


def _is_a(thing: Any, *classes: type) -> bool:
    return any(type(thing) is cls for cls in classes)


def _typical(items: Collection[Any], links: Links) -> Any:
    """The first, if the next few are like it. Instances of the user's classes are all alike."""
    first, *others = list(islice(items, _SAMPLED)) or [UNKNOWN]
    if not protocols.is_user_class(type(first)):
        return first if all(type(other) is type(first) for other in others) else UNKNOWN
    by_address = {id(type(item)): type(item) for item in islice(items, _SAMPLED_INSTANCES)}
    kin = dict.fromkeys(filter(protocols.is_user_class, by_address.values()))
    for cls in kin:
        links.kin.setdefault(cls, {}).update(kin)
    return first if all(protocols.is_user_class(type(other)) for other in others) else UNKNOWN


def _first(items: Any, links: Links) -> Any:
    if _is_a(items, *_TABLES):
        return _typical(dict.keys(items), links)
    is_collection = _is_a(items, *_COLLECTIONS) or isinstance(atom_of(items, 0), ObjectVector)
    return _typical(items, links) if is_collection else UNKNOWN


def _held(container: Any, links: Links, index: Any = VARIES) -> Any:
    """What indexing it gives. No key is looked up, since comparing it could run the user's code."""
    if _is_a(container, *_TABLES):
        pairs = islice(dict.items(container), _MAX_RECORD if type(index) is str else 0)
        named = [value for key, value in pairs if type(key) is str and key == index]
        return _typical(named or dict.values(container), links)
    if _is_a(container, list, tuple) and type(index) is int and -len(container) <= index < len(container):
        return container[index]
    return _first(container, links)


def attribute_of(thing: Any, name: str) -> Any:
    """Only for a name that no Python descriptor governs."""
    try:
        return object.__getattribute__(thing, name)
    except AttributeError:
        return UNKNOWN


def example_of(value: Value, links: Links) -> Any:
    """Or `UNKNOWN`. Nothing may rely on it without a test."""
    value = value.current
    if value.constant is not VARIES:
        return UNKNOWN if value.constant is UNBOUND_VALUE else value.constant
    if value in links.examples:
        return links.examples[value]
    if (found := links.guess(value)) is UNKNOWN and value.node is not None:
        found = links.examples[value] = _result(value.node, value, links)
    return UNKNOWN if found is UNBOUND_VALUE else found


def _result(node: Node, value: Value, links: Links) -> Any:
    def operand(position: int) -> Any:
        return example_of(node.inputs[position], links)

    if node.op is LOOP and value in node.blocks[0].params:
        return operand(node.blocks[0].params.index(value))
    if node.blocks:
        position, jumps = node.outputs.index(value), [j for b in node.blocks for j in b.jumps().get(node, ())]
        arriving = (example_of(jump.inputs[position], links) for jump in jumps)
        return next((found for found in arriving if found is not UNKNOWN and found is not None), UNKNOWN)
    if node.op in (generic.TUPLE, generic.LIST):
        return (tuple if node.op is generic.TUPLE else list)(map(operand, range(len(node.inputs))))
    if node.op is iteration.RANGE_AT:
        return 0
    if node.op in (frame.BOUND, instances.AS_TUPLE):
        return operand(0)
    if node.op in (frame.LOAD_GLOBAL, frame.LOAD_CELL) and "_place" in node.attrs:
        return links.objects[node.attrs["_place"]]
    if node.op is generic.GETITEM:
        index = node.inputs[1]
        return operand(0) if index.made_by(generic.SLICE) else _held(operand(0), links, index.constant)
    if node.op is iteration.AT:
        return _first(operand(0), links)
    if node.op is generic.UNPACK and "starred" not in node.attrs:
        return _held(operand(0), links, node.outputs.index(value))
    if node.op is iteration.ITEM and value is node.output and (step := node.inputs[0].node):
        return _item(step.inputs[0], links)
    name, operands = _call(node)
    if name not in _TAKING or not operands:
        return UNKNOWN
    return _held(example_of(operands[-1 if name == "choice" else 0], links), links)


def _call(node: Node) -> tuple[str, list[Value]]:
    """The name of a method or a library function, and its operands from the receiver on."""
    if node.op is generic.CALL and (lookup := node.inputs[0].made_by(generic.GETATTR)):
        return lookup.attrs["name"], [lookup.inputs[0], *node.inputs[1:]]
    return node.op.name.rpartition(".")[2] if node.op.parameters else "", node.inputs


def _item(iterable: Value, links: Links) -> Any:
    iterable = iterable.current
    name, operands = _call(iterable.node) if iterable.node else ("", [])
    if name in ("iter", "reversed", "keys", "sorted", "list", "tuple") and operands:
        return _item(operands[0], links)
    if name == "range":
        return 0
    if name in ("enumerate", "zip"):
        items = tuple(_item(operand, links) for operand in operands)
        return (0, items[0]) if name == "enumerate" else items
    if name in ("values", "items"):
        table = example_of(operands[0], links)
        return _held(table, links) if name == "values" else (_first(table, links), _held(table, links))
    found = example_of(iterable, links)
    return _recipes_item(found, links) if type(found) is recipes.Parked else _first(found, links)


def _recipes_item(recipe: recipes.Recipe, links: Links) -> Any:
    match recipe:
        case ("enumerate", start, inner):
            return start, _recipes_item(inner, links)
        case ("zip" | "product", *inners):
            return tuple(_recipes_item(inner, links) for inner in inners)
        case ("metered", _, _, inner):
            return _recipes_item(inner, links)
    return 0 if recipe[0] == "range" else _first(recipe[1], links)


def hint_from_examples(node: Node, links: Links) -> None:
    if node.op in (generic.GETITEM, generic.UNPACK, iteration.ITEM) or _call(node)[0] in _TAKING:
        for result in node.outputs:
            if not result.hint and _is_whole(found := example_of(result, links)):
                result.hint = (atom_of(found),)


def _is_whole(found: Any, depth: int = 2) -> bool:
    parts = found[:MAX_TUPLE] if type(found) is tuple and depth else ()
    return found is not UNKNOWN and all(_is_whole(part, depth - 1) for part in parts)
