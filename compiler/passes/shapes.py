"""Keeps a region from being made for exact shapes where that would only cost compilations."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir import types
from ..ir.graph import Graph
from ..ir.op import Form
from ..ir.types import Array, Atom, Type

#: A place may have this many tiny shapes, each with a region of its own.
_TINY_VARIANTS = 2


def widened(atom: Atom, earlier: Sequence[Type]) -> Atom:
    """The atom, without the extents in which it differs from those that earlier regions were made for."""
    if not isinstance(atom, Array):
        return atom
    shapes = {
        old.shape for type_ in earlier for old in type_ if isinstance(old, Array) and old.rank == atom.rank
    }
    if atom.tiny_size and len(shapes | {atom.shape}) <= _TINY_VARIANTS:
        return atom
    for shape in shapes:
        atom = atom.but(shape=types.common_shape(atom.shape, shape))
    return atom


def forget_unused_shapes(graph: Graph) -> None:
    """Code that only reads and writes elements is the same for any shape."""
    nodes = list(graph.walk_all())
    if any(node.is_whole_array for node in nodes):
        return

    def loose(type_: Type) -> Type:
        return tuple(map(types.without_shapes, type_))

    values = [
        value for node in nodes for value in (*node.outputs, *(p for b in node.blocks for p in b.params))
    ]
    values += (param for called in graph.subroutines.values() for param in called.params)
    for value in (*graph.params, *values):
        value.type = types.join((), loose(value.type))
    for node in nodes:
        node.forms = {
            loose(atoms): Form(form.overload, [types.join((), loose(type_)) for type_ in form.results])
            for atoms, form in node.forms.items()
        }
