"""Many uniform draws at once from MT19937, the generator behind `np.random`, a vector at a time."""

from __future__ import annotations

from functools import cache

from ...native import random_layout
from ...native.builder import F64, I32, I64, PTR, Builder, Reg
from ...native.layout import WORD, UnknownLayoutError
from ...native.random_layout import BITS_NEXT_DOUBLE, BITS_STATE, MERSENNE_POSITION, TWISTER_WORD_COUNT
from ...native.routines import routine
from ..random_streams import BitStream

#: Words in a vector. Each draw takes two.
_LANES = 16
_DRAWS = _LANES // 2
_WORDS, _PAIRS, _UNITS = f"<{_LANES} x i32>", f"<{_DRAWS} x i64>", f"<{_DRAWS} x double>"
_STATE_BYTES, _MIDDLE, _MATRIX, _TOP_BIT = 4 * TWISTER_WORD_COUNT, 397, 0x9908B0DF, 0x80000000


@cache
def is_known() -> bool:
    try:
        return bool(random_layout.mersenne_next_double())
    except UnknownLayoutError:
        return False


def _each(b: Builder, vector: str, lane: str, value: float) -> Reg:
    return Reg(b, vector, f"splat ({b.constant(lane, value)})")


def _renew(b: Builder, state: Reg) -> None:
    """The next batch of words follows the last in one buffer, so no index wraps."""

    def each(value: int) -> Reg:
        return _each(b, _WORDS, I32, value)

    buffer, size = b.variable(I32, count=2 * TWISTER_WORD_COUNT), b.constant(I64, _STATE_BYTES)
    b.move_bytes(buffer, state, size)
    with b.count(size, 4 * _LANES) as offset:
        word, following, middle = (buffer.load(_WORDS, offset + 4 * n, align=4) for n in (0, 1, _MIDDLE))
        joined = word & each(_TOP_BIT) | following & each(_TOP_BIT - 1)
        if_odd = (each(0) - (joined & each(1))) & each(_MATRIX)
        buffer.store(middle ^ joined.op("lshr", each(1)) ^ if_odd, offset + _STATE_BYTES, align=4)
    b.move_bytes(state, buffer.offset(_STATE_BYTES), size)


def _units(b: Builder, words: Reg) -> Reg:
    for shift, distance, mask in (
        ("lshr", 11, -1),
        ("shl", 7, 0x9D2C5680),
        ("shl", 15, 0xEFC60000),
        ("lshr", 18, -1),
    ):
        words ^= words.op(shift, _each(b, _WORDS, I32, distance)) & _each(b, _WORDS, I32, mask)
    pairs = words.cast("bitcast", _PAIRS)
    high, low = (
        part.op("lshr", _each(b, _PAIRS, I64, spare))
        .cast("trunc", f"<{_DRAWS} x i32>")
        .cast("sitofp", _UNITS)
        for part, spare in ((pairs & _each(b, _PAIRS, I64, 2**32 - 1), 5), (pairs, 32 + 6))
    )
    whole = high.op("fmul", _each(b, _UNITS, F64, 2.0**26)).op("fadd", low)
    return whole.op("fmul", _each(b, _UNITS, F64, 2.0**-53))


@routine(PTR, PTR, I64)
def fill_units(b: Builder, bits: Reg, out: Reg, count: Reg) -> None:
    """Any other generator, and the draws that do not fill a vector, go one at a time."""
    mersenne = b.symbol("random.mersenne", random_layout.mersenne_next_double())
    state, done = bits.load(PTR, BITS_STATE), b.variable(I64, 0)
    with b.repeat() as end:
        left, target, onward = count - done.load(I64), out.offset(done.load(I64) * WORD), b.label()
        b.jump_if(left <= 0, end)
        with b.when(bits.load(PTR, BITS_NEXT_DOUBLE).eq(mersenne) & (left >= _DRAWS)):
            position = state.offset(MERSENNE_POSITION)
            with b.when(position.load(I32).eq(TWISTER_WORD_COUNT), rarely=True):
                _renew(b, state)
                position.store(b.constant(I32, 0))
            with b.when(position.load(I32).compare("ule", TWISTER_WORD_COUNT - _LANES)):
                words = state.load(_WORDS, position.load(I32).resize(I64) * 4, align=4)
                position.store(position.load(I32) + _LANES)
                target.store(_units(b, words), align=WORD)
                done.store(done.load(I64) + _DRAWS)
                b.jump(onward)
        target.store(BitStream(b, bits).uniform())
        done.store(done.load(I64) + 1)
        b.start(onward)
