"""Arrays from lists and tuples that really exist. Their lengths and their items' types are guarded."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import types
from ...ir.graph import Node
from ...ir.op import Effect
from ...ir.types import BOOL, COMPLEX, FLOAT, FLOAT64, INT, INT64, Array, Atom, Number, Type
from ...native import layout, objects
from ...native.builder import BIT, I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.ndarrays import new_array, size_of
from ...native.values import Native
from ...reasons import Reason
from .displays import CONVERSIONS, as_element, promoted
from .options import dtype_of

_MAX_RANK = 3


def _usual_items(element: Number, chosen: bool) -> tuple[Number, ...]:
    """The classes to look for, likeliest first. `chosen` means that the caller gave the dtype."""
    wholes = (INT, INT64, BOOL)
    usual = {"b": (BOOL,), "i": wholes, "u": wholes, "f": (FLOAT, FLOAT64, INT, INT64)}.get(
        element.kind, (COMPLEX, FLOAT, INT)
    )
    fitting = (atom for atom in usual if chosen or promoted(element, atom) is element)
    return tuple(dict.fromkeys((*fitting, element)))


def _first_item(e: Emit, ref: Reg) -> Reg:
    """Where the items of a list or a tuple are. Leaves the region for anything else."""
    cls, first = objects.class_of(ref), e.variable(PTR, objects.tuple_item(ref, 0))
    with e.when(cls.ne(e.object(tuple))):
        e.exit_if(cls.ne(e.object(list)), Reason.TYPE)
        first.store(objects.list_item(ref, 0))
    return first.load(PTR)


def nested_shape(e: Emit, ref: Reg, rank: int) -> list[Reg]:
    """The lengths of the sequence, its first item, and so on. NumPy has other rules for an empty one."""
    shape = []
    for _ in range(max(rank - 1, 1)):
        first = _first_item(e, ref)
        shape.append(objects.size_of(ref))
        e.exit_if(shape[-1].eq(0))
        ref = first.load(PTR)
    if rank > 1:
        length = e.variable(I64)
        with e.when(is_array := _is_array(e, ref)):
            e.exit_if(ref.load(I32, layout.ARRAY_RANK).ne(1), Reason.TYPE)
            length.store(ref.load(PTR, layout.ARRAY_SHAPE).load(I64))
        with e.when(~is_array):
            _first_item(e, ref)
            length.store(objects.size_of(ref))
        shape.append(length.load(I64))
        e.exit_if(shape[-1].eq(0))
    return shape


def _is_array(e: Emit, ref: Reg) -> Reg:
    return objects.class_of(ref).eq(objects.array_class(e))


def copy_items(e: Emit, ref: Reg, array: Native, chosen: bool) -> None:
    """Fill a new array. Unless its dtype was `chosen`, that must be the one that NumPy would infer."""
    element = array.atom.element
    cursor, inferred = e.variable(PTR, array.value), e.variable(BIT, chosen)

    def copy_number(item: Reg) -> None:
        done, target = e.label(), cursor.load(PTR)
        for atom in _usual_items(element, chosen):
            with e.when(objects.class_of(item).eq(e.object(atom.cls))):
                objects.store_number(target, as_element(e, e.unbox(item, (atom,)), element))
                e.settle_flags()
                if promoted(None, atom) is element:
                    inferred.store(e.constant(BIT, True))
                e.jump(done)
        e.jump(e.exit_label(Reason.TYPE))
        e.start(done)
        cursor.store(target.offset(element.itemsize))

    def copy_row(item: Reg) -> None:
        row, target = e.unbox(item, (types.array(element, [None], writeable=False),)), cursor.load(PTR)
        e.exit_if(row.shape[0].ne(array.shape[-1]))
        e.move_bytes(target, row.value, size := row.shape[0] * element.itemsize)
        cursor.store(target.offset(size))
        inferred.store(e.constant(BIT, True))

    def copy(item: Reg, shape: Sequence[Reg]) -> None:
        if not shape:
            return copy_number(item)
        done = e.label()
        if len(shape) == 1 < array.atom.rank:
            with e.when(_is_array(e, item)):
                copy_row(item)
                e.jump(done)
        first = _first_item(e, item)
        e.exit_if(objects.size_of(item).ne(shape[0]))
        with e.count(shape[0]) as position:
            copy(first.load(PTR, position * layout.WORD), shape[1:])
        return e.start(done)

    copy(ref, array.shape)
    e.exit_if(~inferred.load(BIT), Reason.TYPE)
    e.spend(size_of(array.shape) * 4)


def _list_type(node: Node, *_: Atom) -> Type | None:
    (seen, *others), dtype = node.output.hint or (None,), node.inputs[1]
    if others or not isinstance(seen, Array) or seen.rank > _MAX_RANK:
        return None
    if dtype_of(dtype, seen.element) is not seen.element or _has_other_arrays(node, seen.element):
        return None
    return (types.array(seen.element, seen.shape),)


def _has_other_arrays(node: Node, element: Number) -> bool:
    """Whether the graph shows arrays in the sequence that are not plain rows. Otherwise a guard finds out."""
    source = node.inputs[0]
    items = source.node.inputs if source.node is not None and source.node.op.ignores_types else ()
    known = [item.type for item in items] + [
        item for atom in source.type for item in getattr(atom, "items", ())
    ]
    arrays = (atom for type_ in known for atom in type_ if isinstance(atom, Array))
    return any((atom.element, atom.rank, atom.dense) != (element, 1, True) for atom in arrays)


def _from_list(e: Emit, items: Native, dtype: Native) -> Native:
    array = new_array(e, nested_shape(e, items.ref, e.result.rank))
    copy_items(e, items.ref, array, chosen=dtype.atom is not types.NONE)
    return array


for _op in CONVERSIONS:
    _op.overload(
        "list|tuple, any -> array",
        rule=_list_type,
        allocates=True,
        captures=True,
        effect=Effect.READS,
        cost=700,
    )(_from_list)
