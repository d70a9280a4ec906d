"""MT19937, the generator behind both `random` and `np.random`, on their own words and position."""

from __future__ import annotations

from functools import cache

from ..native import random_layout
from ..native.builder import BIT, F64, I32, I64, PTR, Builder, Reg
from ..native.layout import UnknownLayoutError
from ..native.random_layout import TWISTER_WORD_COUNT
from ..native.routines import Routines

_RENEWED_LANES, _TRIED_LANES = 16, 4
_STATE_BYTES, _MIDDLE, _MATRIX, _TOP_BIT = 4 * TWISTER_WORD_COUNT, 397, 0x9908B0DF, 0x80000000
_TEMPERING = (("lshr", 11, -1), ("shl", 7, 0x9D2C5680), ("shl", 15, 0xEFC60000), ("lshr", 18, -1))

_routines = Routines("mersenne")


@cache
def numpys_is_known() -> bool:
    try:
        return bool(random_layout.mersenne_next_double())
    except UnknownLayoutError:
        return False


def is_numpys(bits: Reg) -> Reg:
    """Whether a `bitgen_t` is this generator's."""
    own = bits.builder.symbol("random.mersenne", random_layout.mersenne_next_double())
    return bits.load(PTR, random_layout.BITS_NEXT_DOUBLE).eq(own)


def numpys_state(bits: Reg) -> tuple[Reg, Reg]:
    """The addresses of its words and of its position."""
    words = bits.load(PTR, random_layout.BITS_STATE)
    return words, words.offset(random_layout.MERSENNE_POSITION)


def tempered(words: Reg) -> Reg:
    for shift, distance, mask in _TEMPERING:
        words ^= words.op(shift, distance) & mask
    return words


@_routines.define(PTR, result="void")
def _renew(b: Builder, state: Reg) -> None:
    """The next batch of words follows the last in one buffer, so no index wraps."""
    buffer, size = b.variable(I32, count=2 * TWISTER_WORD_COUNT), b.constant(I64, _STATE_BYTES)
    b.move_bytes(buffer, state, size)
    with b.count(size, 4 * _RENEWED_LANES) as offset:
        word, following, middle = (
            buffer.load(f"<{_RENEWED_LANES} x i32>", offset + 4 * n, align=4) for n in (0, 1, _MIDDLE)
        )
        joined = word & _TOP_BIT | following & (_TOP_BIT - 1)
        if_odd = -(joined & 1) & _MATRIX
        buffer.store(middle ^ joined.op("lshr", 1) ^ if_odd, offset + _STATE_BYTES, align=4)
    b.move_bytes(state, buffer.offset(_STATE_BYTES), size)
    b.end("ret void")


def renew_if_spent(words: Reg, position: Reg) -> None:
    b = words.builder
    with b.when(position.load(I32).compare("uge", TWISTER_WORD_COUNT), rarely=True):
        _renew(b, words)
        position.store(b.constant(I32, 0))


def next_word(words: Reg, position: Reg) -> Reg:
    renew_if_spent(words, position)
    position.store((index := position.load(I32)) + 1)
    return tempered(words.load(I32, index.resize(I64) * 4)).resize(I64)


@_routines.define(PTR, PTR, result=F64)
def unit(b: Builder, words: Reg, position: Reg) -> None:
    high, low = (next_word(words, position).op("lshr", spare) for spare in (5, 6))
    b.end(f"ret {(high.op('shl', 26) | low).cast('sitofp', F64) * 2.0**-53}")


@_routines.define(PTR, PTR, I64, I64, I64, result=I64)
def up_to(b: Builder, words: Reg, position: Reg, shift: Reg, mask: Reg, most: Reg) -> None:
    """The first word that, shifted down and masked, is at most `most`. That must fit a word.

    Up to half are rejected, which no branch could foresee. So several are tried at once.
    """
    kind, tried = f"<{_TRIED_LANES} x i32>", b.variable(I32, count=_TRIED_LANES)

    def splat(number: Reg) -> Reg:
        first = b.compute(kind, f"insertelement {kind} poison, {number.resize(I32)}, i64 0")
        return b.compute(kind, f"shufflevector {first}, {first}, {kind} zeroinitializer")

    with b.repeat():
        index = position.load(I32)
        with b.when(index.compare("ule", TWISTER_WORD_COUNT - _TRIED_LANES)):
            drawn = tempered(words.load(kind, index.resize(I64) * 4, align=4))
            tried.store(drawn := drawn.op("lshr", splat(shift)) & splat(mask), align=4)
            fitting = b.compute(f"<{_TRIED_LANES} x i1>", f"icmp ule {drawn}, {splat(most).name}")
            with b.when((bits := fitting.cast("bitcast", f"i{_TRIED_LANES}").resize(I32)).ne(0)):
                lane = b.intrinsic("cttz", bits, b.constant(BIT, True))
                position.store(index + lane + 1)
                b.end(f"ret {tried.load(I32, lane.resize(I64) * 4).resize(I64)}")
        with b.when((single := next_word(words, position).op("lshr", shift) & mask) <= most):
            b.end(f"ret {single}")
    b.end("unreachable")
