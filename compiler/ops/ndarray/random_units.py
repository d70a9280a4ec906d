"""Many uniform draws at once from MT19937, the generator behind `np.random`, a vector at a time."""

from __future__ import annotations

from ...native.builder import I32, I64, PTR, Builder, Reg
from ...native.layout import WORD
from ...native.random_layout import TWISTER_WORD_COUNT
from ...native.routines import routine
from .. import mersenne
from ..random_streams import BitStream

#: Words in a vector. Each draw takes two.
_LANES = 16
_DRAWS = _LANES // 2
_WORDS, _PAIRS, _UNITS = f"<{_LANES} x i32>", f"<{_DRAWS} x i64>", f"<{_DRAWS} x double>"


def _units(words: Reg) -> Reg:
    pairs = mersenne.tempered(words).cast("bitcast", _PAIRS)
    high, low = (
        part.op("lshr", spare).cast("trunc", f"<{_DRAWS} x i32>").cast("sitofp", _UNITS)
        for part, spare in ((pairs & (2**32 - 1), 5), (pairs, 32 + 6))
    )
    whole = high.op("fmul", 2.0**26).op("fadd", low)
    return whole.op("fmul", 2.0**-53)


@routine(PTR, PTR, I64)
def fill_units(b: Builder, bits: Reg, out: Reg, count: Reg) -> None:
    """Any other generator, and the draws that do not fill a vector, go one at a time."""
    (state, position), done = mersenne.numpys_state(bits), b.variable(I64, 0)
    with b.repeat() as end:
        left, target, onward = count - done.load(I64), out.offset(done.load(I64) * WORD), b.label()
        b.jump_if(left <= 0, end)
        with b.when(mersenne.is_numpys(bits) & (left >= _DRAWS)):
            mersenne.renew_if_spent(state, position)
            with b.when(position.load(I32).compare("ule", TWISTER_WORD_COUNT - _LANES)):
                words = state.load(_WORDS, position.load(I32).resize(I64) * 4, align=4)
                position.store(position.load(I32) + _LANES)
                target.store(_units(words), align=WORD)
                done.store(done.load(I64) + _DRAWS)
                b.jump(onward)
        target.store(BitStream(b, bits).uniform())
        done.store(done.load(I64) + 1)
        b.start(onward)
