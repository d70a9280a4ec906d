"""Makes the object of a view that escapes, straight from its registers."""

from __future__ import annotations

from . import layout, objects
from .builder import I32, I64, PTR, Reg
from .emit import Emit
from .layout import WORD
from .values import Native


def new_view(e: Emit, parent: Native, view: Native, read_only: bool = False) -> Reg:
    """A new reference to an `ndarray` for `view`, whose base and flags follow from its parent's object."""
    rank, same_dtype = view.atom.rank, view.atom.element is parent.atom.element
    words = e.row_of([*view.shape, *view.strides])
    dtype = (
        parent.ref.load(PTR, layout.ARRAY_DTYPE) if same_dtype else objects.dtype_object(e, view.atom.element)
    )
    inherited = layout.ARRAY_WRITE_FLAGS & ~(layout.ARRAY_WRITEABLE * read_only)
    flags = parent.ref.load(I32, layout.ARRAY_FLAGS) & inherited
    geometry = e.constant(I32, rank), words, words.offset(rank * WORD), view.value
    cls = objects.array_class(e)
    ref = e.allocated(
        _api(e, "PyArray_NewFromDescr", PTR, cls, objects.incref(dtype), *geometry, flags, e.null)
    )
    _api(e, "PyArray_SetBaseObject", I32, ref, objects.incref(parent.ref))
    return ref


def _api(e: Emit, name: str, result: str, *arguments: Reg) -> Reg:
    return e.call(e.symbol(name, layout.numpy_api(name)), result, *arguments)


def with_object(e: Emit, parent: Native, view: Native, read_only: bool = False) -> Native:
    """The result of a form that has a `rebuild`: the view, with its object if anything needs one."""
    if e.node.build is None and e.makes_objects:
        if parent.atom.dense:
            # A new empty array passes for dense, but its object has strides of zero.
            last = parent.ref.load(PTR, layout.ARRAY_STRIDES).load(I64, (parent.atom.rank - 1) * WORD)
            e.exit_if(last.ne(parent.atom.element.itemsize))
        view.ref = e.own(new_view(e, parent, view, read_only))
    return view
