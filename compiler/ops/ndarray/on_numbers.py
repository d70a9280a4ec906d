"""`np.clip`, `np.round` and `np.sum` of one number, which is an array with no axes, and `np.isscalar`."""

from __future__ import annotations

import operator
import sys

from ...ir.graph import Node
from ...ir.op import OPS, Effect
from ...ir.types import NONE, STR, Atom, Number, Type
from ...native.builder import BIT, Reg
from ...native.emit import Emit
from ...native.values import Native
from .. import inner_loops, library
from ..numbers import converted
from . import reductions  # noqa: F401 - It defines `numpy.sum`.
from .displays import promoted
from .elementwise import CLIP, MAX_DECIMALS, may_drop_upper_bound
from .spellings import overload_each


def _clipped_type(node: Node, number: Number, *bounds: Atom) -> Type | None:
    """The number counts in full, as an array would. Bounds that are Python's own numbers do not."""
    given = [bound for bound in bounds if isinstance(bound, Number)]
    name = "clip" if len(given) == 2 else "maximum"
    signature = inner_loops.resolve(name, promoted(None, number), *given) if given else None
    if signature is None or may_drop_upper_bound(node, (number, *bounds), signature.result):
        return None
    return (signature.result,) if signature.result.kind in "if" else None


@CLIP.overload(
    "number, number|None, number|None -> numpy",
    rule=_clipped_type,
    samples="(2.5, 0, 1), (-0.5, 0, 1), (nan, 0, 1), (7, 9, 3)",
    cost=4000,
)
def _clip(e: Emit, number: Native, low: Native, high: Native) -> Reg:
    (value,) = converted(e, number, e.result)
    e.settle_flags()
    for bound, beyond in ((low, operator.lt), (high, operator.gt)):
        if bound.atom is NONE:
            continue
        (limit,) = converted(e, bound, e.result)
        if value.is_float:
            # NumPy's loops differ on which of two zeros they keep.
            own, other = (x.cast("bitcast", f"i{x.bits}") for x in (value, limit))
            e.exit_if(limit.is_nan() | value.eq(limit) & own.ne(other))
        value = beyond(value, limit).select(limit, value)
    return value


def _rounded_type(node: Node, number: Number, decimals: Atom) -> Type | None:
    places = node.inputs[1].constant
    return (promoted(None, number),) if type(places) is int and abs(places) <= MAX_DECIMALS else None


@overload_each(
    [OPS["numpy.round"], OPS["numpy.around"]],
    "float|f32|f64, int -> numpy",
    rule=_rounded_type,
    samples="(2.5,), (-0.4,), (nan,)",
    cost=3000,
)
def _round(e: Emit, number: Native, decimals: Native) -> Reg:
    """NumPy scales by an exact power of ten, rounds, and scales back."""
    value, places = number.value, decimals.constant
    scale = 10.0 ** abs(places)
    scaled = value * scale if places > 0 else value / scale
    whole = e.intrinsic("rint", e.check_flags(scaled, value, spreads=(value,)))
    return e.check_flags(whole / scale if places > 0 else whole * scale, whole, spreads=(scaled,))


def _total_type(node: Node, number: Number, *options: Atom) -> Type | None:
    """A sum that starts from zero loses the sign of -0.0."""
    numpy = sys.modules["numpy"]
    plain = node.inputs[-1].constant is False and not numpy.signbit(numpy.add.reduce(-0.0))
    return (promoted(None, number),) if plain else None


@OPS["numpy.sum"].overload(
    "float|f32|f64, None, None, None, bool -> numpy",
    rule=_total_type,
    samples="(2.5,), (-0.0,), (f32(nan),)",
    cost=2500,
)
def _total(e: Emit, number: Native, *_: Native) -> Reg:
    return e.check_flags(number.value + 0.0, number.value, spreads=(number.value,))


def _is_scalar(node: Node, atom: Atom) -> bool:
    return isinstance(atom, Number) or atom is STR


@library.function("numpy.isscalar", "element").overload(
    "number|str|None|list|tuple|array -> bool",
    decide=_is_scalar,
    effect=Effect.NONE,
    cost=150,
)
def _isscalar(e: Emit, thing: Native) -> Reg:
    return e.constant(BIT, _is_scalar(e.node, thing.atom))
