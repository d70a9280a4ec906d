"""What stands round a call of a `functools.partial` or a cached function.

The forms of the ops on caches are with the dict's, in `containers/caches.py`.
"""

from __future__ import annotations

from functools import partial

from ..ir import types
from ..ir.graph import Node
from ..ir.op import Effect, Op
from ..ir.types import Atom, Type
from ..native import container_layout as tables
from ..native import functools_layout as fields
from ..native import objects
from ..native.builder import BIT, I32, I64, PTR, Reg
from ..native.emit import Emit
from ..native.values import Native
from .c_calls import call_object
from .callees import runs_code
from .generic import expected
from .instances import OBJECT, READING
from .references import owned

#: Whether the operand is a partial that holds `count` arguments, and `names` as its keywords in that order.
#: Given `_code`, its function must pass `callees.HAS_CODE` too.
IS_PARTIAL = Op("partial.fits", effect=Effect.READS)
#: The function of a partial that fits, its argument at `position`, or its keyword `name`.
PART = Op("partial.part", effect=Effect.READS)
#: (function, arguments), of which the last are `keywords`.
NEW_PARTIAL = Op("partial.make", parameters="*operands")
NEW_PARTIAL.ignores_types = True

#: (callee, arguments): the address of the result in its cache; zero if it has none there, or no cache.
FIND = Op("cache.find", effect=Effect.READS)
#: (callee, address): the result, which counts as a hit.
HIT = Op("cache.hit", effect=Effect.WRITES)
#: The function of an unbounded cache. Anything else leaves the region.
CACHED_FUNCTION = Op("cache.function", effect=Effect.READS)
#: (result, callee, arguments): count a miss and keep its result.
REMEMBER = Op("cache.remember", effect=Effect.WRITES)
FIND.ignores_types = REMEMBER.ignores_types = True


def _partial_verdict(node: Node, atom: Atom) -> bool | None:
    return None if atom in (types.ANY, types.instance(partial)) else False


@IS_PARTIAL.overload("any -> bool", decide=_partial_verdict, cost=0, **READING)
def _is_partial(e: Emit, callee: Native) -> Reg:
    if _partial_verdict(e.node, callee.atom) is False:
        return e.constant(BIT, False)
    fits, done, count, names = e.variable(BIT, 0), e.label(), e.node.attrs["count"], e.node.attrs["names"]
    e.jump_if(objects.class_of(callee.ref).ne(e.object(partial)), done)
    arguments, keywords = (
        callee.ref.load(PTR, at) for at in (fields.PARTIAL_ARGUMENTS, fields.PARTIAL_KEYWORDS)
    )
    e.jump_if(
        objects.size_of(arguments).ne(count) | keywords.load(I64, tables.DICT_USED).ne(len(names)), done
    )
    for position in range(count if fields.PLACEHOLDER is not None else 0):
        e.jump_if(objects.tuple_item(arguments, position).load(PTR).eq(e.object(fields.PLACEHOLDER)), done)
    cursor, key = e.variable(I64, 0), e.variable(PTR)
    for name in names:
        e.call("PyDict_Next", I32, keywords, cursor, key, e.null)
        with e.when(key.load(PTR).ne(e.object(name)), rarely=True):
            e.jump_if(objects.class_of(key.load(PTR)).ne(e.object(str)), done)
            e.jump_if(e.call("PyUnicode_Compare", I32, key.load(PTR), e.object(name)).ne(0), done)
    function = callee.ref.load(PTR, fields.PARTIAL_FUNCTION)
    fits.store(runs_code(e, function) if "_code" in e.node.attrs else e.constant(BIT, 1))
    e.start(done)
    return fits.load(BIT)


@PART.overload(f"{OBJECT} -> expected", rule=expected, borrows=True, cost=25, **READING)
def _part(e: Emit, callee: Native) -> Native:
    attrs = e.node.attrs
    if "name" in attrs:
        keywords = callee.ref.load(PTR, fields.PARTIAL_KEYWORDS)
        return e.unbox(e.call("PyDict_GetItem", PTR, keywords, e.object(attrs["name"])))
    if "position" in attrs:
        arguments = callee.ref.load(PTR, fields.PARTIAL_ARGUMENTS)
        return e.unbox(objects.tuple_item(arguments, attrs["position"]).load(PTR))
    return e.unbox(callee.ref.load(PTR, fields.PARTIAL_FUNCTION))


def _a_partial(*_: object) -> Type:
    return (types.instance(partial),)


@NEW_PARTIAL.overload("*any -> partial", rule=_a_partial, cost=150, **READING)
def _make(e: Emit, *_: Native) -> Native:
    operands, keywords = [e.natives[value] for value in e.node.inputs], e.node.attrs["keywords"]
    return owned(e, call_object(e, partial, *operands, keywords=keywords, collects=True))
