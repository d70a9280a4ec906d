"""The items of any builtin container as a row of words, for forms that go through all of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ...ir import types
from ...ir.graph import Node
from ...ir.op import PATTERNS
from ...ir.types import Array, Atom, Type
from ...native import container_layout as tables
from ...native import objects
from ...native.builder import PTR, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.values import Native
from ..c_calls import unless_failed
from .forms import ITEMS, VALUES
from .namespaces import require_unwatched

#: Going through these runs no Python code and changes nothing.
ITERABLE = (
    "list|tuple|set|frozenset|dict|defaultdict|Counter|dict_keys|dict_values|dict_items|deque|range|str|array"
)
#: A longer range is left to CPython, which need not list it.
_MAX_RANGE = 1 << 16


class Row(NamedTuple):
    first: Reg
    size: Reg

    def address(self, position: Reg | int) -> Reg:
        return self.first.offset(position * WORD)


def of_rows(rule: Callable[..., Type | None], position: int = 0) -> Callable[..., Type | None]:
    """The rule, unless this operand is an array whose items are arrays."""

    def narrower(node: Node, *atoms: Atom) -> Type | None:
        return None if getattr(atoms[position], "rank", 1) > 1 else rule(node, *atoms)

    return narrower


def is_iterable(atom: Atom) -> bool:
    return any(PATTERNS[word](atom) for word in ITERABLE.split("|"))


def of_list(ref: Reg) -> Row:
    return Row(objects.list_item(ref, 0), objects.size_of(ref))


def of_sequence(sequence: Native) -> Row:
    return Row(objects.sequence_item(sequence, 0), objects.size_of(sequence.ref))


def require_current(e: Emit, source: Native) -> None:
    if not isinstance(source.atom, Array) and source.atom.cls in (VALUES, ITEMS):
        require_unwatched(e, source.ref.load(PTR, tables.VIEWED))
    if getattr(source.atom, "cls", None) is Counter:
        for name in ("__iter__", "__len__"):
            found = e.call("_PyType_Lookup", PTR, objects.class_of(source.ref), e.object(name))
            e.exit_if(found.ne(e.object(vars(dict)[name])))


def listed(e: Emit, source: Native) -> Reg:
    """A new list of the items, which the node's slot owns."""
    require_current(e, source)
    is_values = getattr(source.atom, "cls", None) is VALUES
    lister = (
        ("PyDict_Values", PTR, source.ref.load(PTR, tables.VIEWED))
        if is_values
        else ("PySequence_List", PTR, source.ref)
    )
    made = e.own(unless_failed(e, e.without_collection(lambda: e.call(*lister))))
    e.spend(objects.size_of(made) * 8)
    return made


@contextmanager
def row_of(e: Emit, source: Native, spends: bool = True) -> Iterator[Row]:
    """A temporary list lies in the node's slot, where an exit finds it. So the form needs `hands_over`."""
    if types.is_list_or_tuple(source.atom):
        e.spend(objects.size_of(source.ref) * (2 * spends))
        yield of_sequence(source)
        return
    if getattr(source.atom, "cls", None) is range:
        e.exit_if(e.unbox(source.ref.load(PTR, tables.RANGE_LENGTH), (types.INT,)).value > _MAX_RANGE)
    temporary = listed(e, source)
    yield of_list(temporary)
    e.own(e.null)
    objects.decref(temporary)


@contextmanager
def each(e: Emit, row: Row) -> Iterator[Reg]:
    with e.count(row.size) as position:
        yield row.address(position).load(PTR)
