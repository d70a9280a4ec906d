"""Which of the user's functions the interpreter enters for a node, how, and what follows an odd result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import FunctionType, WrapperDescriptorType
from typing import Any, NamedTuple

from ..compiler import protocols
from ..compiler.fronts import behind
from ..compiler.ir.context import Manner
from ..compiler.ir.graph import Node
from ..compiler.ir.types import IMMUTABLE_CLASS, UNBOUND_VALUE
from ..compiler.ops import generic, signatures
from ..compiler.protocols import Role, member
from .plans import LinkedBody


class Target(NamedTuple):
    function: Any
    #: For an initialiser, the class stands where its new instance will.
    arguments: list[Any]
    manner: Manner
    keywords: Sequence[str] = ()


def target_of(node: Node, operands: list[Any], keywords: Sequence[str]) -> Target | None:
    if node.op is generic.CALL and type(operands[0]) is FunctionType:
        return Target(operands[0], operands[1:], Manner.CALL, keywords)
    if node.op is generic.CALL and (held := protocols.held_by(operands[0])):
        callee, *given = operands
        arguments, keywords = held.merged(protocols.parts_of(callee), given, keywords)
        found = _target_of(node, [callee.func, *arguments])
        is_plain = found is not None and found.manner is Manner.CALL
        return found._replace(manner=Manner.IMPLICIT, keywords=keywords) if found and is_plain else None
    found = _target_of(node, operands)
    return found and found._replace(keywords=keywords)


def _target_of(node: Node, operands: list[Any]) -> Target | None:
    if node.op is generic.CALL:
        operands = [behind(operands[0]), *operands[1:]]
    if node.op not in protocols.DISPATCHING or not (receiver := protocols.receiver_of(node.op, operands)):
        return None
    thing = operands[receiver.position]
    if receiver.role in (Role.PARTIAL, Role.CACHE):
        return None
    if receiver.role is Role.FUNCTION:
        return Target(thing, operands[1:], Manner.CALL)
    if receiver.role is Role.METHOD:
        return Target(thing.__func__, [thing.__self__, *operands[1:]], Manner.CALL)
    if receiver.role is Role.CLASS:
        ordinary = protocols.is_ordinary_to_make(thing) and member(thing, "__new__") is object.__new__
        makes = node.op is generic.CALL and ordinary
        found = Target(member(thing, "__init__"), list(operands), Manner.INITIALISER) if makes else None
    else:
        found = _method_of(node, operands, receiver.position)
    return found if found and type(found.function) is FunctionType else None


def _method_of(node: Node, operands: list[Any], position: int) -> Target | None:
    thing, op = operands[position], node.op
    cls = type(thing)
    if op is generic.CALL and position == 0:
        return Target(behind(member(cls, "__call__")), list(operands), Manner.IMPLICIT)
    if op is generic.CALL:
        if not protocols.is_asking_builtin(operands[0]) or node.attrs["keywords"]:
            return None
        name, manner = protocols.BUILTINS[operands[0]]
        return Target(member(cls, name), [thing], manner)
    if op in (generic.GETATTR, generic.SETATTR):
        return _accessor(node, cls, operands[::-1])
    if op in protocols.BINARY:
        if not (protocols.may_reflect(cls) if position else protocols.goes_first(op, cls, type(operands[1]))):
            return None
        methods = (member(cls, name) for n, name in protocols.operator_methods(op) if n == position)
        first = next((found for found in methods if found is not UNBOUND_VALUE), None)
        return Target(first, [thing, operands[1 - position]], Manner.OPERATOR)
    if op not in protocols.SINGLE:
        return None
    _, name, manner = protocols.SINGLE[op]
    indices = operands[position + 1 :]
    indices = [tuple(indices)] if node.attrs.get("as_tuple") else indices
    return Target(member(cls, name), [thing, *indices, *operands[:position]], manner)


def _accessor(node: Node, cls: type, arguments: list[Any]) -> Target | None:
    found, reads = member(cls, node.attrs["name"]), node.op is generic.GETATTR
    hook = member(cls, "__getattribute__" if reads else "__setattr__")
    # That would be given any `AttributeError` from the property.
    falls_back = reads and member(cls, "__getattr__") is not UNBOUND_VALUE
    if type(found) is not property or not protocols.is_default_hook(hook) or falls_back:
        return None
    return Target(found.fget if reads else found.fset, arguments, Manner.IMPLICIT)


def bind_arguments(
    body: LinkedBody, operands: list[Any], keywords: Sequence[str], collects: bool = False
) -> list[Any] | None:
    """The arguments of a function's graph; None where CPython is to complain, or as `bind` says."""
    function, *given = operands
    code = function.__code__
    if not keywords and len(given) == code.co_argcount and len(body.graph.params) == len(given):
        return given
    binding = signatures.bind(body.graph.scope.function.args, len(given), keywords, collects)
    defaults: dict[Any, Any] = dict(enumerate(function.__defaults__ or (), -len(function.__defaults__ or ())))
    defaults |= function.__kwdefaults__ or {}
    if binding is None or any(
        isinstance(source, signatures.Default) and source.key not in defaults for source in binding
    ):
        return None

    def argument(source: signatures.Source) -> Any:
        if isinstance(source, signatures.Default):
            return defaults[source.key]
        if isinstance(source, dict):
            return {name: given[position] for name, position in source.items()}
        return given[source] if isinstance(source, int) else tuple(given[n] for n in source)

    return [*map(argument, binding), *(function.__closure__ or ())]


def is_final(manner: Manner, result: Any) -> bool:
    """Whether a method's result is the node's as it stands."""
    if manner is Manner.TRUTH:
        return type(result) is bool
    if manner is Manner.LENGTH:
        return type(result) is int and 0 <= result < 2**63
    return manner is not Manner.OPERATOR or result is not NotImplemented


def sequels(node: Node, operands: Sequence[Any], manner: Manner, result: Any) -> Iterator[Callable[[], Any]]:
    """For a result that is not final: what Python calls next, until one gives something that is."""
    if manner is Manner.OPERATOR:
        yield from _other_methods(node, operands)
    elif node.op is generic.IN:
        yield partial(bool, result)
    else:
        # An object whose method gives the same result draws CPython's own conversion or complaint.
        name, asking = ("__len__", len) if manner is Manner.LENGTH else ("__bool__", bool)
        yield partial(asking, type("Echo", (), {name: staticmethod([result].pop)})())


def _other_methods(node: Node, operands: Sequence[Any]) -> Iterator[Callable[[], Any]]:
    left, right = operands
    if not protocols.is_python_number(left):
        methods = [(n, member(type(operands[n]), name)) for n, name in protocols.operator_methods(node.op)]
        for position, method in [pair for pair in methods if pair[1] is not UNBOUND_VALUE][1:]:
            thing = operands[position]
            if position and type(left) is type(right) and node.op not in generic.COMPARISONS:
                continue
            if type(method) is WrapperDescriptorType:
                yield partial(method, thing, operands[1 - position])
                continue
            bind = member(type(method), "__get__")
            bound = method if bind is UNBOUND_VALUE else bind(method, thing, type(thing))
            yield partial(bound, operands[1 - position])
    first = _inert(left)
    assert node.op.reference is not None
    yield partial(node.op.reference, first, first if left is right else _inert(right))


def _inert(thing: Any) -> Any:
    """An object with no operators, whose class CPython's messages name as they would this one's."""
    cls = type(thing)
    builtin = cls.__flags__ & IMMUTABLE_CLASS and cls.__module__ != "builtins"
    return type(f"{cls.__module__}.{cls.__name__}" if builtin else cls.__name__, (), {})()
