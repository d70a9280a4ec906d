"""`np.mean(samples)`, `np.max([x, y])` and their kin, on a list or a tuple of numbers."""

from __future__ import annotations

from typing import Any

from ...ir.graph import Node
from ...ir.op import OPS, Effect
from ...ir.types import FLOAT64, INT64, Array, Atom, Number, Type
from ...native import objects
from ...native.builder import PTR
from ...native.emit import Emit
from ...native.fusion.terms import Expression, Load
from ...native.ndarrays import drop_scratch
from ...native.values import Merge, Native
from .. import signatures
from . import reductions
from .options import items_in
from .vectors import is_real_sequence, read_vector, vector_type

_DEFAULTS: dict[str, Any] = {"axis": None, "dtype": None, "out": None, "keepdims": False}


def _requests(node: Node, function: str) -> dict[Number, reductions.Request]:
    """For each dtype that the operand may turn out to have and that gives the expected result."""
    given = {
        name: x.constant for name, x in zip(signatures.parameter_names(node.op), node.inputs, strict=True)
    }
    ddof, found = given.get("ddof", 0), {}
    if any(given.get(name, usual) is not usual for name, usual in _DEFAULTS.items()):
        return {}
    if any(isinstance(atom, Array) for item in items_in(node, node.inputs[0]) or () for atom in item.type):
        return {}
    for likely in (FLOAT64, INT64) if type(ddof) is int and ddof in (0, 1) else ():
        vector = vector_type(node, node.inputs[0], likely=likely)
        if vector and (asked := reductions.request(function, vector, [0], ddof=ddof)):
            found[vector.element] = asked
    if node.output.hint:
        found = {element: asked for element, asked in found.items() if (asked.result,) == node.output.hint}
    return found if len({asked.result for asked in found.values()}) == 1 else {}


def _reduced(e: Emit, element: Number, asked: reductions.Request) -> Native:
    vector = read_vector(e, e.node.inputs[0], likely=element)
    parts = reductions.reduced(e, asked, Expression(Load.of(vector), vector.shape))
    drop_scratch(e)
    return e.make(e.result, *parts)


def _define(name: str, function: str, real: bool) -> None:
    def rule(node: Node, *_: Atom) -> Type | None:
        found = _requests(node, function) if is_real_sequence(node, node.inputs[0]) == real else {}
        return next(((asked.result,) for asked in found.values()), None)

    @OPS[f"numpy.{name}"].overload(
        "list|tuple, *any -> numpy",
        rule=rule,
        effect=Effect.READS,
        whole_array=True,
        captures=real,
        cost=4000,
    )
    def emit(e: Emit, items: Native, *_: Native) -> Native:
        found = _requests(e.node, function)
        if len(found) == 1:
            return _reduced(e, *found.popitem())
        # The first item says which dtype to expect. The rest are checked as they are read.
        e.exit_if(objects.size_of(items.ref).eq(0))
        first = objects.sequence_item(items, 0).load(PTR)
        cls, merge = objects.class_of(first), Merge(e, e.results[0])
        is_whole = cls.eq(e.object(int)) | cls.eq(e.object(INT64.cls))
        for element, asked in found.items():
            with e.when(is_whole if element is INT64 else ~is_whole):
                merge.put(_reduced(e, element, asked))
        return merge.get()


for _name in ("sum", "prod", "mean", "var", "std", "min", "max", "amin", "amax", "argmin", "argmax"):
    for _real in (False, True):
        _define(_name, {"amin": "min", "amax": "max"}.get(_name, _name), _real)
