"""The caches of `functools.cache` and `lru_cache`. They stay CPython's own, with its counts and its order."""

from __future__ import annotations

from collections.abc import Callable

from ...ir import types
from ...native import functools_layout as fields
from ...native import objects
from ...native.builder import I32, I64, PTR, Reg
from ...native.emit import Emit
from ...native.values import Native
from ...reasons import Reason
from ..generic import expected
from ..instances import OBJECT
from ..wrappers import CACHED_FUNCTION, FIND, HIT, REMEMBER
from . import keys
from .forms import READS, WRITES, is_any
from .keys import Key
from .probing import find_value

_OWN_KEYS = {types.INT, types.BIGINT, types.STR}


def _jump_unless_untyped_cache(e: Emit, callee: Native, otherwise: str) -> None:
    e.jump_if(callee.ref.eq(0), otherwise)
    e.jump_if(objects.class_of(callee.ref).ne(e.object(fields.CacheWrapper)), otherwise)
    e.jump_if(callee.ref.load(I32, fields.TYPED).ne(0), otherwise)


def _with_key(e: Emit, arguments: list[Native], use: Callable[[Key], None]) -> None:
    """A lone int or string is its own key. Any other key is the tuple of the arguments."""
    row = Key(None, list(map(Key, arguments)))
    if len(arguments) != 1 or not {types.ANY, *_OWN_KEYS}.intersection(arguments[0].type):
        return use(row)
    (only,) = arguments
    if _OWN_KEYS.issuperset(only.type):
        return use(Key(only))
    with keys.as_objects(e, only) as (ref,):
        is_own_key = is_any(ref, int, str)
    with e.when(is_own_key):
        use(Key(only))
    with e.when(~is_own_key):
        return use(row)


def _count(wrapper: Reg, offset: int) -> None:
    wrapper.store(wrapper.load(I64, offset) + 1, offset)


@FIND.overload("*any -> int", cost=0, **READS)
def _find(e: Emit, *_: Native) -> Reg:
    (callee, *arguments), found = (e.natives[value] for value in e.node.inputs), e.variable(PTR, e.null)
    _jump_unless_untyped_cache(e, callee, done := e.label())
    table = callee.ref.load(PTR, fields.TABLE)
    _with_key(e, arguments, lambda key: found.store(find_value(e, table, key)))
    e.start(done)
    return found.load(PTR).cast("ptrtoint", I64)


@HIT.overload(f"{OBJECT}, int -> expected", rule=expected, borrows=True, cost=70, **WRITES)
def _hit(e: Emit, callee: Native, address: Native) -> Native:
    wrapper, stored = callee.ref, address.value.cast("inttoptr", PTR).load(PTR)
    is_bounded, kept = wrapper.load(I64, fields.LIMIT).ne(fields.UNBOUNDED), e.variable(PTR, stored)
    with e.when(is_bounded):
        kept.store(stored.load(PTR, fields.LINK_RESULT))
    result = e.unbox(kept.load(PTR))
    with e.when(is_bounded):
        _make_newest(stored, wrapper)
    _count(wrapper, fields.HITS)
    return result


def _join(earlier: Reg, later: Reg) -> None:
    earlier.store(later, fields.LINK_NEXT)
    later.store(earlier, fields.LINK_PREVIOUS)


def _make_newest(link: Reg, root: Reg) -> None:
    _join(link.load(PTR, fields.LINK_PREVIOUS), link.load(PTR, fields.LINK_NEXT))
    _join(root.load(PTR, fields.LINK_PREVIOUS), link)
    _join(link, root)


@CACHED_FUNCTION.overload(f"{OBJECT} -> Any", borrows=True, cost=0, **READS)
def _function(e: Emit, callee: Native) -> Native:
    _jump_unless_untyped_cache(e, callee, e.exit_label(Reason.TYPE))
    e.exit_if(callee.ref.load(I64, fields.LIMIT).ne(fields.UNBOUNDED), Reason.TYPE)
    return e.unbox(callee.ref.load(PTR, fields.FUNCTION))


@REMEMBER.overload("*any -> ", cost=60, **WRITES)
def _remember(e: Emit, *_: Native) -> None:
    """The call has been made, so this cannot leave it to the interpreter."""
    result, callee, *arguments = (e.natives[value] for value in e.node.inputs)

    def store(key: Key) -> None:
        stored, value = keys.box(e, key), e.box(result)
        with e.when(e.call("PyDict_SetItem", I32, callee.ref.load(PTR, fields.TABLE), stored, value).ne(0)):
            e.call("PyErr_Clear", "void")
        objects.decref(stored)
        objects.decref(value)

    _with_key(e, arguments, store)
    _count(callee.ref, fields.MISSES)
