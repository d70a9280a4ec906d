"""`product`, `combinations` and `permutations`. Each copies its sources, so its steps run no Python code."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

from ...ir.graph import Node
from ...ir.types import Atom, Type
from ...native.builder import I64
from ...native.emit import Emit
from ...native.values import Native
from .. import library
from ..c_calls import call_object
from ..references import owned
from . import rows
from .forms import SCANS, gives


def _made(e: Emit, function: Any, sources: tuple[Native, ...], *others: Native) -> Native:
    for source in sources:
        rows.require_current(e, source)
    e.spend(e.constant(I64, 200))
    return owned(e, call_object(e, function, *sources, *others, collects=True))


def _product_type(node: Node, *atoms: Atom) -> Type | None:
    is_flat = all(getattr(atom, "rank", 1) == 1 for atom in atoms)
    are_sources = all(rows.is_iterable(atom) for atom in atoms[1:])
    return (
        gives(itertools.product)(node)
        if type(node.inputs[0].constant) is int and is_flat and are_sources
        else None
    )


@library.function("itertools.product", "*iterables, repeat=1").overload(
    "int, *any -> product", rule=_product_type, cost=200, **SCANS
)
def _product(e: Emit, repeat: Native, *sources: Native) -> Native:
    return _made(e, partial(itertools.product, repeat=repeat.constant), sources)


def _selection(cls: type, parameters: str, length: str) -> None:
    @library.function(f"itertools.{cls.__name__}", parameters).overload(
        f"{rows.ITERABLE}, {length} -> {cls.__name__}", rule=rows.of_rows(gives(cls)), cost=200, **SCANS
    )
    def emit(e: Emit, source: Native, count: Native) -> Native:
        return _made(e, cls, (source,), count)


_selection(itertools.combinations, "iterable, r", "int")
_selection(itertools.combinations_with_replacement, "iterable, r", "int")
_selection(itertools.permutations, "iterable, r=None", "int|None")
