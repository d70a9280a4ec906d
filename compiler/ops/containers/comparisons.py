"""Comparisons of lists and tuples, and `in`. A tuple display is compared item by item, and never built."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...ir import types
from ...ir.graph import VARIES, Node
from ...ir.op import Effect, Op
from ...ir.types import Atom, Number, Type
from ...native import objects
from ...native.builder import BIT, I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from ...reasons import Reason
from .. import generic
from ..numbers import as_index
from . import keys, order, plain, rows
from .forms import READS, SCANS, gives, is_any
from .keys import Key

ORDERS = {
    generic.LT: plain.LESS,
    generic.LE: plain.AT_MOST,
    generic.GT: plain.GREATER,
    generic.GE: plain.AT_LEAST,
}
_TUPLES = (
    "((1, 2), (1, 2.0)), ((1, 'a'), (1, 'b')), ((1,), (1, 0)), (((1, 2), 3), ((1, 1), 9)), ((1,), ('a',))"
)
_LISTS = (
    "([1, 2], [1, 2.0]), ([], [0]), ([[2]], [[1], 5]), ([None], [None]), ([float('nan')], [float('nan')])"
)


def _are_numbers(e: Emit, op: Op, left: Native, right: Native) -> bool:
    atoms = (*left.type, *right.type)
    # A comparison of unlike NumPy numbers may put off a check, which must not happen under a condition.
    usual = all(
        isinstance(atom, Number) and atom.name in ("bool", "int", "float", "i64", "f64") for atom in atoms
    )
    return usual and all(op.select(e.node, (one, other)) for one in left.type for other in right.type)


def _equal(e: Emit, left: Native, right: Native) -> Reg:
    """As items of containers, where an object is equal to itself."""
    if _are_numbers(e, generic.EQ, left, right):
        for atom in left.type:
            if isinstance(atom, Number) and atom.kind == "f":
                e.exit_if(left.holds(atom) & left.payloads[atom][0].is_nan())
        return e.apply(generic.TRUTH, e.apply(generic.EQ, left, right)).value
    verdict, done = e.variable(I64), e.label()
    for number, thing in ((left, right), (right, left)):
        if keys.is_integer(number) and thing.type == (types.ANY,):
            value = as_index(e, number)
            verdict.store(plain.small_int(thing.ref, other := e.label()).eq(value).resize(I64))
            e.jump(done)
            e.start(other)
    with keys.as_objects(e, left, right) as refs:
        verdict.store(plain.equal(e, *refs, e.constant(I64, 0)))
    e.exit_if(verdict.load(I64).eq(plain.UNSURE))
    e.start(done)
    return verdict.load(I64).ne(0)


def _ordered(e: Emit, op: Op, left: Native, right: Native) -> Reg:
    if _are_numbers(e, op, left, right) and (result := e.apply(op, left, right)).type == (types.BOOL,):
        return result.value
    with keys.as_objects(e, left, right) as refs:
        verdict = order.ordered(e, *refs, e.constant(I64, ORDERS[op]), e.constant(I64, 0))
    e.exit_if(verdict.compare("uge", order.BY_NUMPY))
    return verdict.ne(0)


def _items(e: Emit, key: Key, count: int) -> Sequence[Key]:
    """The items of a tuple that is compared with a display of this length."""
    if key.whole is None:
        e.exit_if(e.constant(BIT, len(key.items) != count))
        return key.items
    if type(known := key.whole.constant) is tuple and len(known) == count:
        return [Key(objects.constant(e, item, types.atom_of(item))) for item in known]
    ref = key.whole.ref
    e.exit_if(ref.eq(0), Reason.TYPE)
    with e.when(~is_any(ref, tuple), rarely=True):
        e.exit_if(plain.kind_of(e, ref).ne(plain.Kind.TUPLE))
    e.exit_if(objects.size_of(ref).ne(count))
    return [keys.of_object(objects.tuple_item(ref, position).load(PTR)) for position in range(count)]


def _at_first_difference(e: Emit, left: Key, right: Key, leave: Callable[[Native, Native], None]) -> None:
    if left.whole is not None and right.whole is not None:
        with e.when(~_equal(e, left.whole, right.whole)):
            leave(left.whole, right.whole)
        return
    count = len(left.items if left.whole is None else right.items)
    for pair in zip(_items(e, left, count), _items(e, right, count), strict=False):
        _at_first_difference(e, *pair, leave)


def _compare(e: Emit, op: Op, left: Key, right: Key) -> Reg:
    if op in ORDERS and left.whole is not None and right.whole is not None:
        return _ordered(e, op, left.whole, right.whole)
    result, done = e.variable(BIT, op in (generic.EQ, generic.LE, generic.GE)), e.label()

    def leave(one: Native, other: Native) -> None:
        result.store(_ordered(e, op, one, other) if op in ORDERS else e.constant(BIT, op is generic.NE))
        e.jump(done)

    _at_first_difference(e, left, right, leave)
    e.start(done)
    return result.load(BIT)


def _operand(e: Emit, position: int, native: Native) -> Key:
    return keys.from_value(e, e.node.inputs[position], native)


def _verdict_type(node: Node, *_: Atom) -> Type | None:
    """The first items that differ give the result, which is NumPy's bool if either is NumPy's."""
    return gives(bool)(node) if node.output.hint in ((), (types.BOOL,)) else None


def _comparison(op: Op) -> None:
    @op.overload(
        "tuple, tuple -> bool", rule=_verdict_type, looks_up=(0, 1), samples=_TUPLES, cost=60, **READS
    )
    @op.overload("list, list -> bool", rule=_verdict_type, samples=_LISTS, cost=40, **SCANS)
    def emit(e: Emit, left: Native, right: Native) -> Reg:
        if left.atom is types.LIST:
            e.spend(objects.size_of(left.ref))
        return _compare(e, op, _operand(e, 0, left), _operand(e, 1, right))


for _op in generic.COMPARISONS:
    _comparison(_op)


def _unlike(op: Op) -> None:
    """Objects of these classes are never equal, as in `cell == None`."""
    kinds = ("None", "int|float", "str", "tuple", "list")

    def emit(e: Emit, left: Native, right: Native) -> Reg:
        return e.constant(BIT, (left.atom is right.atom) == (op is generic.EQ))

    for kind in kinds:
        others = "|".join(other for other in kinds if other != kind or kind == "None")
        op.overload(f"{kind}, {others} -> bool", effect=Effect.NONE)(emit)


_unlike(generic.EQ)
_unlike(generic.NE)


def position_in(e: Emit, row: rows.Row, item: Native, counts: bool = False) -> Reg:
    """Or `order.ABSENT`. If it `counts`, the number of equal items."""
    with keys.as_objects(e, item) as (ref,):
        found = order.search(e, *row, ref, e.constant(I64, counts))
    e.exit_if(found.eq(plain.UNSURE))
    e.spend(found.eq(order.ABSENT).select(row.size, row.size if counts else found) * 2)
    return found


def _searchable(node: Node, item: Atom, container: Atom) -> Type | None:
    return None if isinstance(item, types.Array) else gives(bool)(node)


def _in_display(node: Node, item: Atom, container: Atom) -> Type | None:
    display = node.inputs[1]
    return (
        _searchable(node, item, container)
        if display.made_by(generic.TUPLE) and display.constant is VARIES
        else None
    )


def _membership(op: Op, negated: bool) -> None:
    @op.overload("any, tuple -> bool", rule=_in_display, looks_up=(0, 1), cost=50, **READS)
    def in_display(e: Emit, item: Native, container: Native) -> Reg:
        wanted, display = _operand(e, 0, item), _operand(e, 1, container)
        found, done = e.variable(BIT, True), e.label()
        for option in _items(e, display, len(e.node.inputs[1].node.inputs)):  # type: ignore[union-attr]
            e.jump_if(_compare(e, generic.EQ, option, wanted), done)
        found.store(e.constant(BIT, False))
        e.start(done)
        return found.load(BIT) ^ negated

    samples = "(2, [1, 2.0]), ('b', ['a']), ((1, 2), [(1, 3), (1, 2)]), (None, (0, None)), (i64(3), [1, 3])"

    @op.overload("any, list|tuple -> bool", rule=_searchable, samples=samples, cost=60, **SCANS)
    def in_sequence(e: Emit, item: Native, sequence: Native) -> Reg:
        return position_in(e, rows.of_sequence(sequence), item).ne(order.ABSENT) ^ negated

    @op.overload("any, deque|dict_values -> bool", rule=_searchable, hands_over=True, cost=60, **SCANS)
    def in_other(e: Emit, item: Native, container: Native) -> Reg:
        with rows.row_of(e, container) as row:
            found = position_in(e, row, item)
        return found.ne(order.ABSENT) ^ negated


_membership(generic.IN, negated=False)
_membership(generic.NOT_IN, negated=True)
