"""`==`, order and truth for an operand of type `Any`: an instance, an enum's member, a named tuple."""

from __future__ import annotations

from types import FunctionType

from ... import protocols
from ...ir import types
from ...ir.graph import Node
from ...ir.op import Op, Rule
from ...ir.types import Array, Atom, Number, Type
from ...native import container_layout as tables
from ...native import objects
from ...native.builder import I32, I64, PTR, Builder, Reg
from ...native.emit import Emit
from ...native.routines import Routines
from ...native.values import Native
from ...reasons import Reason
from .. import generic
from ..instances import IS_SOMETHING
from . import keys, order, plain
from .comparisons import ORDERS
from .forms import READS, is_any
from .plain import UNSURE, give, give_if, shares

_routines = Routines("unknowns")


def _is_simple(ref: Reg) -> Reg:
    """Whether it compares as one of these does, which any two of them can without Python code."""
    found = ref.eq(ref.builder.object(None))
    for cls in (object, int, float, str):
        found |= shares(ref, tables.TYPE_COMPARE, cls)
    return found


@_routines.define(PTR, PTR, result=I64)
def _equals(b: Builder, left: Reg, right: Reg) -> None:
    """Unlike the items of containers, an object here need not be equal to itself."""
    with b.when(_is_simple(left) & _is_simple(right)):
        verdict = b.call("PyObject_RichCompare", PTR, left, right, b.constant(I32, plain.EQUAL))
        objects.decref(verdict)
        give(b, verdict.eq(b.object(True)))
    are_rows = [plain.is_sequence(plain.kind_of(b, ref)) for ref in (left, right)]
    give_if(are_rows[0] & _is_simple(right) | are_rows[1] & _is_simple(left), 0)
    give_if(~(are_rows[0] & are_rows[1]), UNSURE)
    give(b, plain.equal(b, left, right, b.constant(I64, 0)))


@_routines.define(PTR, result=I64)
def _is_true(b: Builder, ref: Reg) -> None:
    with b.when(~is_any(ref, bool, int, float, str, list, tuple, dict, set, type(None))):
        truth, length = (
            b.call("_PyType_Lookup", PTR, objects.class_of(ref), b.object(name))
            for name in ("__bool__", "__len__")
        )
        is_plain = truth.eq(0) & (length.eq(0) | length.eq(b.object(vars(tuple)["__len__"])))
        is_plain |= truth.eq(b.object(vars(int)["__bool__"]))
        give_if(~is_plain & ~plain.is_numeric(plain.kind_of(b, ref)), UNSURE)
    give(b, b.call("PyObject_IsTrue", I32, ref))


def _unless_asked(*methods: str) -> Rule:
    """Declines where the profile saw a class with a method of its own for this."""

    def rule(node: Node, *atoms: Atom) -> Type | None:
        assert node.origin is not None
        profile = node.origin.context.profile
        seen = profile.receivers.get(node.origin.node, ()) if profile else ()
        classes = filter(None, (r.target() for r in seen if r.role is protocols.Role.INSTANCE))
        if any(type(protocols.member(cls, name)) is FunctionType for cls in classes for name in methods):
            return None
        if any(isinstance(atom, Array) or (isinstance(atom, Number) and atom.char) for atom in atoms):
            return None
        return (types.BOOL,) if tables.is_known() and node.output.hint in ((), (types.BOOL,)) else None

    return rule


def _sure(e: Emit, verdict: Reg) -> Reg:
    """An operand that nothing has been seen of may just lack its type."""
    assert e.node.origin is not None
    profile = e.node.origin.context.profile
    is_unseen = profile is not None and not profile.has_run(e.node.origin.node)
    e.exit_if(verdict.compare("ugt", 1), Reason.UNSEEN if is_unseen else Reason.UNUSUAL)
    return verdict.ne(0)


def _comparison(op: Op) -> None:
    rule = _unless_asked(*(name for _, name in protocols.operator_methods(op)), "__eq__")

    @op.overload("unknown, any -> bool", rule=rule, cost=25, **READS)
    @op.overload("any, unknown -> bool", rule=rule, cost=25, **READS)
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        verdict = e.variable(I64)
        with keys.as_objects(e, left, right) as (one, other):
            if op in ORDERS:
                verdict.store(order.ordered(e, one, other, e.constant(I64, ORDERS[op]), e.constant(I64, 0)))
            else:
                verdict.store(one.eq(other).resize(I64))
                with e.when(
                    ~(shares(one, tables.TYPE_COMPARE, object) & shares(other, tables.TYPE_COMPARE, object))
                ):
                    verdict.store(_equals(e, one, other))
        return _sure(e, verdict.load(I64)) ^ (op is generic.NE)


for _op in generic.COMPARISONS:
    _comparison(_op)


@generic.TRUTH.overload("unknown -> bool", rule=_unless_asked("__bool__", "__len__"), cost=10, **READS)
def _truth(e: Emit, thing: Native) -> Reg:
    return _sure(e, _is_true(e, thing.ref))


@IS_SOMETHING.overload("any, any -> bool", cost=10, **READS)
def _is_something(e: Emit, thing: Native, cls: Native) -> Reg:
    with keys.as_objects(e, thing) as (ref,):
        is_none = ref.eq(e.object(None))
        verdict = e.variable(I64, (~is_none).resize(I64))
        with e.when(~is_none & objects.class_of(ref).ne(cls.ref)):
            verdict.store(_is_true(e, ref))
    return _sure(e, verdict.load(I64))
