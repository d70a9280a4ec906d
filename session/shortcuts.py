"""How the interpreter performs a node without a stand-in, where no one could have seen its frame.

A shortcut takes a frame's values and gives the node's result. It gives `DECLINED`, having done nothing,
for any operand that could run user code or warn, and in place of any error: the stand-in then fails in
the same way, from the right frame.
"""

from __future__ import annotations

import builtins
import contextvars
import sys
from collections.abc import Callable
from functools import cache
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ..compiler.frontend.scope import Scope
from ..compiler.ir.graph import Node, Value
from ..compiler.ir.op import CONST, Effect, Op
from ..compiler.ir.types import UNBOUND_VALUE, Array, Number, atom_of, is_numeric_array
from ..compiler.native.layout import HEAP_TYPE
from ..compiler.ops import frame, generic, iteration, library, protection, recipes
from ..compiler.passes.link import contents_of
from .error_state import error_state_variable

Values = dict[Value, Any]
Shortcut = Callable[[Values], Any]
DECLINED: Any = object()

_LEN = len
_FAILURES = (ArithmeticError, LookupError, TypeError, ValueError)
_NUMBERS = frozenset(map(id, (bool, int, float, complex)))
_REALS = frozenset(map(id, (bool, int, float)))
_SEQUENCES = frozenset(map(id, (list, tuple, str, range)))
_SIZED = _SEQUENCES.union(map(id, (dict, set, bytes)))
_INERT = _NUMBERS.union(_SIZED, map(id, (type(None), FunctionType)))
_PURE_BUILTINS = frozenset(("abs", "divmod", "float", "int", "max", "min", "pow", "range", "round"))


def shortcut_for(node: Node, scope: Scope) -> Shortcut | None:
    make = _MAKERS.get(node.op) or (node.op.reference and _operator)
    return make(node, scope) if make else None


@cache
def _strict_errors() -> tuple[contextvars.ContextVar[Any], Any]:
    variable = error_state_variable()
    with sys.modules["numpy"].errstate(all="raise"):
        return variable, variable.get()


def _strictly(function: Callable[..., Any], *operands: Any) -> Any:
    """Call it with NumPy raising where it could have warned."""
    variable, strict = _strict_errors()
    token = variable.set(strict)
    try:
        return function(*operands)
    except _FAILURES:
        return DECLINED
    finally:
        variable.reset(token)


def _attempt(function: Callable[..., Any], *operands: Any) -> Any:
    try:
        return function(*operands)
    except _FAILURES:
        return DECLINED


def _on_numbers(function: Callable[..., Any], *operands: Any) -> Any:
    if _NUMBERS.issuperset(map(id, map(type, operands))):
        return _attempt(function, *operands)
    for operand in operands:
        if type(operand) is not int and not isinstance(atom_of(operand, 0), Number):
            return DECLINED
    return _strictly(function, *operands)


def _operator(node: Node, scope: Scope) -> Shortcut | None:
    reference, inputs = node.op.reference, node.inputs
    assert reference is not None
    if node.op.effect is Effect.NONE:
        if len(inputs) == 2:
            return lambda values: reference(values[inputs[0]], values[inputs[1]])
        return lambda values: reference(*map(values.__getitem__, inputs))
    # Inverting a bool is deprecated, which is a warning that no error state governs.
    if node.op is generic.INVERT:
        return None
    if len(inputs) == 1:
        return lambda values: _on_numbers(reference, values[inputs[0]])
    first, second = inputs

    def binary(values: Values) -> Any:
        left, right = values[first], values[second]
        if id(type(left)) in _NUMBERS and id(type(right)) in _NUMBERS:
            try:
                return reference(left, right)
            except _FAILURES:
                return DECLINED
        return _on_numbers(reference, left, right)

    return binary


def _truth(node: Node, scope: Scope) -> Shortcut:
    (operand,) = node.inputs

    def truth(values: Values) -> Any:
        value = values[operand]
        return value if type(value) is bool else False if value is None else _on_numbers(bool, value)

    return truth


def _unless_unbound(value: Any) -> Any:
    return DECLINED if value is UNBOUND_VALUE else value


def _load_global(node: Node, scope: Scope) -> Shortcut:
    name, namespace, fallback = node.attrs["name"], scope.namespace, vars(builtins)
    return lambda values: namespace.get(name, fallback.get(name, DECLINED))


def _store_global(node: Node, scope: Scope) -> Shortcut:
    name, store, (operand,) = node.attrs["name"], scope.namespace.__setitem__, node.inputs
    return lambda values: store(name, values[operand])


def is_plain_attribute(thing: Any, name: str, hook: str) -> bool:
    """Whether only dictionaries have a say, and no descriptor but a function."""
    classes = type(thing).__mro__[:-1] if type(type(thing)) is type else ()
    for cls in classes:
        members = cls.__dict__
        if hook in members or not cls.__flags__ & HEAP_TYPE or id(type(members.get(name))) not in _INERT:
            return False
    return bool(classes)


def _get_attribute(node: Node, scope: Scope) -> Shortcut | None:
    name, (operand,) = node.attrs["name"], node.inputs

    def get_attribute(values: Values) -> Any:
        thing = values[operand]
        if type(thing) is ModuleType:
            return vars(thing).get(name, DECLINED)
        if id(type(thing)) in _SIZED:
            return getattr(thing, name, DECLINED)
        try:
            plain = is_plain_attribute(thing, name, "__getattribute__")
            return object.__getattribute__(thing, name) if plain else DECLINED
        except AttributeError:
            return DECLINED

    return None if hasattr(ModuleType, name) else get_attribute


def _set_attribute(node: Node, scope: Scope) -> Shortcut | None:
    name, (item, operand) = node.attrs["name"], node.inputs

    def set_attribute(values: Values) -> Any:
        try:
            plain = is_plain_attribute(values[operand], name, "__setattr__")
            return object.__setattr__(values[operand], name, values[item]) if plain else DECLINED
        except (AttributeError, TypeError):
            return DECLINED

    return None if hasattr(ModuleType, name) else set_attribute


def _index(node: Node, indices: list[Value]) -> Callable[[Values], Any]:
    def plain(values: Values) -> Any:
        found = tuple(map(values.__getitem__, indices))
        return DECLINED if {int} != set(map(type, found)) else found if node.attrs["as_tuple"] else found[0]

    return plain


def _get_item(node: Node, scope: Scope) -> Shortcut:
    container, index_of = node.inputs[0], _index(node, node.inputs[1:])

    def get_item(values: Values) -> Any:
        items = values[container]
        plain = id(type(items)) in _SEQUENCES or is_numeric_array(items)
        try:
            return items[index] if plain and (index := index_of(values)) is not DECLINED else DECLINED
        except _FAILURES:
            return DECLINED

    return get_item


def _set_item(node: Node, scope: Scope) -> Shortcut:
    (item, container), index_of = node.inputs[:2], _index(node, node.inputs[2:])

    def set_item(values: Values) -> Any:
        items, value, index = values[container], values[item], index_of(values)
        if type(items) is list and type(index) is int and -len(items) <= index < len(items):
            return items.__setitem__(index, value)
        # Only a cast that cannot fail halfway, since NumPy stores before it reports.
        array = atom_of(items, 0)
        if isinstance(array, Array) and array.writeable and index is not DECLINED:
            exact = array.element.name == "f64" and id(type(value)) in _REALS
            if exact or atom_of(value, 0) is array.element:
                return _strictly(items.__setitem__, index, value)
        return DECLINED

    return set_item


def _is_pure(op: Op | None) -> bool:
    return op is not None and (op.name in _PURE_BUILTINS or op.name.startswith("math."))


def _call(node: Node, scope: Scope) -> Shortcut | None:
    callee, *arguments = node.inputs

    def call(values: Values) -> Any:
        function = values[callee]
        if type(function) is not BuiltinFunctionType and type(function) is not type:
            return DECLINED
        operands = list(map(values.__getitem__, arguments))
        if function is type and len(operands) == 1:
            return type(operands[0])
        if function is _LEN and len(operands) == 1 and id(type(operands[0])) in _SIZED:
            return _attempt(function, *operands)
        if (
            type(function) is BuiltinFunctionType
            and type(function.__self__) is list
            and function.__name__ == "append"
        ):
            return _attempt(function, *operands)
        if _REALS.issuperset(map(id, map(type, operands))) and _is_pure(library.identify(function)):
            return _on_numbers(function, *operands)
        return DECLINED

    return None if node.attrs["keywords"] else call


def _step(node: Node, scope: Scope) -> Shortcut:
    source, position = node.inputs

    def step(values: Values) -> Any:
        recipe = values[source]
        if type(recipe) is not recipes.Parked or recipes.generator_in(recipe):
            return DECLINED
        return next(recipe.iterator(values[position]), iteration.DONE)

    return step


_MAKERS: dict[Op, Callable[[Node, Scope], Shortcut | None]] = {
    CONST: lambda node, _: lambda values: node.attrs["value"],
    frame.BOUND: lambda node, _: lambda values: _unless_unbound(values[node.inputs[0]]),
    frame.LOAD_CELL: lambda node, _: lambda values: _unless_unbound(contents_of(values[node.inputs[0]])),
    frame.ENDED_BY: lambda node, _: lambda values: values[node.inputs[0]] == node.attrs["ending"],
    frame.STORE_CELL: lambda node, _: (
        lambda v: setattr(v[node.inputs[1]], "cell_contents", v[node.inputs[0]])
    ),
    protection.IS_WHOLE: lambda node, scope: lambda _: node.attrs["_statement"] in scope.whole,
    frame.LOAD_GLOBAL: _load_global,
    frame.STORE_GLOBAL: _store_global,
    generic.TRUTH: _truth,
    generic.GETATTR: _get_attribute,
    generic.SETATTR: _set_attribute,
    generic.GETITEM: _get_item,
    generic.SETITEM: _set_item,
    generic.CALL: _call,
    iteration.STEP: _step,
}
