"""What stands round an inlined call whose callee only the profile knew. These ops have no generic form."""

from __future__ import annotations

import builtins
from types import CellType, FunctionType, MethodType

from .. import protocols
from ..ir import types
from ..ir.graph import Node
from ..ir.op import Build, Effect, Op
from ..ir.types import ANY, Atom, Instance, Type
from ..native import instance_layout as fields
from ..native import layout, objects
from ..native.builder import BIT, I32, PTR, Reg
from ..native.emit import Emit
from ..native.values import Native
from ..reasons import Reason
from .frame import made_on_demand
from .generic import expected
from .instances import OBJECT, READING
from .references import as_result
from .singletons import class_of

#: (function, receiver)
BIND = Op("method.bind", effect=Effect.NONE)
#: (class, object)
SUPER = Op("super.of", effect=Effect.EXITS)
#: Whether the operand is a function with the code and globals of one body; with `bound`, a method of one.
HAS_CODE = Op("function.has_code", effect=Effect.READS)
METHOD_FUNCTION = Op("method.function", effect=Effect.NONE)
METHOD_RECEIVER = Op("method.receiver", effect=Effect.NONE)
CLOSURE_CELL = Op("function.cell", effect=Effect.NONE)
DEFAULT = Op("function.default", effect=Effect.READS)
#: (right operand, class of the left) and (left operand): leave the region unless that method is asked first.
GOES_FIRST, GOES_SECOND = Op("operator.left_first"), Op("operator.right_first")
#: These give their operand, if it is what a method may return for Python to pass on as it is.
AS_ANSWER, AS_TRUTH, AS_LENGTH = Op("result.answer"), Op("result.truth"), Op("result.length")
#: Leaves the region unless starting a loop over its operand would run no Python code and raise nothing.
IS_ITERABLE = Op("iterable.require")

_FUNCTION, _METHOD = (types.instance(FunctionType),), (types.instance(MethodType),)
_PART = {"effect": Effect.NONE, "borrows": True, "captures": True, "cost": 0}

BIND.ignores_types = True
BIND.overload(
    "any, any -> method",
    rule=lambda *_: _METHOD,
    rebuild=lambda node: Build(MethodType, node.inputs),
    effect=Effect.NONE,
    cost=10,
)(made_on_demand)


@SUPER.overload("any, unknown -> Any", rebuild=lambda node: Build(super, node.inputs), cost=80)
def _super(e: Emit, cls: Native, thing: Native) -> None:
    """The attribute that follows at once tests the object's class, and an exit there comes back to here."""


def _code_verdict(node: Node, atom: Atom) -> bool | None:
    return None if atom in (ANY, (_METHOD if node.attrs["bound"] else _FUNCTION)[0]) else False


@HAS_CODE.overload("any -> bool", decide=_code_verdict, cost=0, **READING)
def _has_code(e: Emit, callee: Native) -> Reg:
    if _code_verdict(e.node, callee.atom) is False:
        return e.constant(BIT, False)
    return runs_code(e, callee.ref)


def runs_code(e: Emit, function: Reg) -> Reg:
    fits, done = e.variable(BIT, 0), e.label()
    if e.node.attrs["bound"]:
        e.jump_if(objects.class_of(function).ne(e.object(MethodType)), done)
        function = function.load(PTR, fields.METHOD_FUNCTION)
    e.jump_if(objects.class_of(function).ne(e.object(FunctionType)), done)
    fits.store(
        function.load(PTR, layout.FUNCTION_CODE).eq(e.object(e.node.attrs["_code"]))
        & function.load(PTR, fields.FUNCTION_GLOBALS).eq(e.object(e.node.attrs["_namespace"]))
        & function.load(PTR, fields.FUNCTION_BUILTINS).eq(e.object(vars(builtins)))
    )
    e.start(done)
    return fits.load(BIT)


@METHOD_FUNCTION.overload(f"{OBJECT} -> function", rule=lambda *_: _FUNCTION, **_PART)
def _function_of(e: Emit, method: Native) -> Native:
    return as_result(e, method.ref.load(PTR, fields.METHOD_FUNCTION))


@METHOD_RECEIVER.overload(f"{OBJECT} -> Any", **_PART)
def _receiver_of(e: Emit, method: Native) -> Native:
    return as_result(e, method.ref.load(PTR, fields.METHOD_RECEIVER))


@CLOSURE_CELL.overload(f"{OBJECT} -> cell", rule=lambda *_: (types.instance(CellType),), **_PART)
def _cell_of(e: Emit, function: Native) -> Native:
    closure = function.ref.load(PTR, fields.FUNCTION_CLOSURE)
    return as_result(e, objects.tuple_item(closure, e.node.attrs["position"]).load(PTR))


@DEFAULT.overload(f"{OBJECT} -> expected", rule=expected, borrows=True, cost=0, **READING)
def _default_of(e: Emit, function: Native) -> Native:
    if isinstance(name := e.node.attrs["position"], str):
        named = function.ref.load(PTR, layout.FUNCTION_KEYWORD_DEFAULTS)
        e.exit_if(named.eq(0))
        found = e.call("PyDict_GetItem", PTR, named, e.object(name))
        e.exit_if(found.eq(0))
        return e.unbox(found)
    defaults = function.ref.load(PTR, layout.FUNCTION_DEFAULTS)
    e.exit_if(defaults.eq(0))
    position = objects.size_of(defaults) + e.node.attrs["position"]
    e.exit_if(position < 0)
    return e.unbox(objects.tuple_item(defaults, position).load(PTR))


def _unless_it_repeats(node: Node, right: Atom, cls: Atom) -> list[Type] | None:
    repeats = node.attrs["multiplies"] and isinstance(right, Instance) and right.cls in protocols.SEQUENCES
    return None if repeats else []


@GOES_FIRST.overload("unknown, any -> ", cost=0, **READING)
def _left_goes_first(e: Emit, right: Native, cls: Native) -> None:
    other = objects.class_of(right.ref)
    with e.when(other.ne(cls.ref)):
        for base in (cls.ref, *map(e.object, protocols.SEQUENCES * e.node.attrs["multiplies"])):
            e.exit_if(e.call("PyType_IsSubtype", I32, other, base).ne(0))


@GOES_FIRST.overload("any, any -> ", rule=_unless_it_repeats, effect=Effect.NONE, cost=0)
@GOES_SECOND.overload("int|float|complex -> ", effect=Effect.NONE, cost=0)
def _settled_by_types(e: Emit, *operands: Native) -> None:
    pass


def _answer_type(node: Node, atom: Atom) -> list[Type] | None:
    return None if class_of(atom) is type(NotImplemented) else []


@AS_ANSWER.overload("unknown -> ", captures=True, cost=0)
def _answer(e: Emit, result: Native) -> None:
    e.exit_if(result.ref.eq(e.object(NotImplemented)), Reason.TYPE)


AS_ANSWER.overload("any -> ", rule=_answer_type, effect=Effect.NONE, cost=0)(_settled_by_types)


@AS_TRUTH.overload("bool|unknown -> bool", captures=True, cost=0)
def _truth(e: Emit, result: Native) -> Reg:
    return (e.unbox(result.ref) if result.atom is ANY else result).value


@AS_LENGTH.overload(
    "int|unknown -> int",
    rule=lambda _, atom: None if atom is types.BOOL else (types.INT,),
    captures=True,
    cost=0,
)
def _length(e: Emit, result: Native) -> Reg:
    length = (e.unbox(result.ref) if result.atom is ANY else result).value
    e.exit_if(length < 0, Reason.TYPE)
    return length


@IS_ITERABLE.overload("unknown -> ", captures=True, cost=0)
def _iterable(e: Emit, thing: Native) -> None:
    cls = objects.class_of(thing.ref)
    is_mutable = (cls.load(I32, layout.TYPE_FLAGS) & types.IMMUTABLE_CLASS).eq(0)
    e.exit_if(is_mutable | cls.load(PTR, layout.TYPE_NEXT - layout.WORD).eq(0))


IS_ITERABLE.overload(
    "instance|array -> ",
    rule=lambda _, atom: [] if hasattr(class_of(atom), "__iter__") else None,
    effect=Effect.NONE,
    cost=0,
)(_settled_by_types)
