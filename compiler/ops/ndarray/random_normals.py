"""Many normals at once. They are NumPy's own, drawn without the branches that it keeps mispredicting."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

from ...native import random_layout
from ...native.builder import F64, I32, I64, PTR, Builder, Reg
from ...native.emit import Emit
from ...native.layout import WORD
from ...native.random_layout import BITS_NEXT_DOUBLE, BITS_NEXT_WORD, BITS_SIZE, BITS_STATE
from ...native.routines import routine
from ...native.values import Native
from .. import mersenne
from ..random_samplers import Sampler
from ..random_streams import (
    BitStream,
    NativeStream,
    agrees,
    call_local,
    is_legacy,
    next_polar_normal,
    polar_factor,
    polar_point,
    sampler_address,
)
from .random_units import fill_units

_RESCALINGS: dict[str, Callable[..., Any]] = {
    "randn": lambda z: z,
    "standard_normal": lambda z: z,
    "normal": lambda z, loc, scale: loc + scale * z,
}
#: A `Generator` uses a ziggurat. From its lowest bit, a word has the layer, the sign and the magnitude.
_LAYERS, _SIGN_BIT, _MAGNITUDE_BIT, _MAGNITUDES = 256, 8, 9, 2**52
#: Its multiples are spread evenly, so a sampler that is fed them soon accepts one.
_GOLDEN_WORD = 0x9E3779B97F4A7C15
#: After a `bitgen_t` that replays a word: the real one, the word, and whether it has been replayed.
_REAL_BITS, _WORD_KEPT, _REPLAYED = (BITS_SIZE + n * WORD for n in range(3))


@cache
def rescaling(cls: type, sampler: Sampler) -> Callable[..., Any] | None:
    """How the sampler's draw comes from one standard normal. None unless `fill` can serve it."""
    if (rescale := _RESCALINGS.get(sampler.name)) is None:
        return None

    def formula(stream: Any, *parameters: float) -> Any:
        z = stream.polar_normal() if is_legacy(cls) else stream.sampler("standard_normal", F64)
        return rescale(z, *parameters)

    if not agrees(cls, sampler.name, formula, float, *sampler.examples):
        return None
    as_expected = (
        mersenne.numpys_is_known()
        if is_legacy(cls)
        else sum(_layers()[_LAYERS:]) > 0.95 * _LAYERS * _MAGNITUDES
    )
    return rescale if as_expected else None


def fill(e: Emit, generator: Native, stream: NativeStream, out: Reg, count: Reg) -> None:
    if is_legacy(generator.atom.cls):
        polar_normals(e, generator.ref, stream.bits, out, count)
    else:
        ziggurat_normals(e, stream.bits, out, count)


@routine(PTR, PTR, PTR, I64)
def polar_normals(b: Builder, generator: Reg, bits: Reg, out: Reg, count: Reg) -> None:
    """All the points come first, so that the logarithms do not wait for them or for each other."""
    first = ((count > 0) & generator.load(I32, random_layout.HAS_SPARE_NORMAL).ne(0)).resize(I64)
    with b.when(first.ne(0)):
        out.store(call_local(b, next_polar_normal, F64, generator, bits))
    pairs, start, found = (count - first).op("lshr", 1), out.offset(first * WORD), b.variable(I64, 0)
    with b.repeat() as done:
        # As many points as are missing cannot be too many, and there is just room for them.
        missing, drawn = pairs - found.load(I64), start.offset(found.load(I64) * (2 * WORD))
        b.jump_if(missing <= 0, done)
        fill_units(b, bits, drawn, missing * 2)
        with b.count(missing * (2 * WORD), 2 * WORD) as offset:
            x, y, inside = polar_point(drawn.load(F64, offset), drawn.load(F64, offset + WORD))
            pair = start.offset(found.load(I64) * (2 * WORD))
            pair.store(y)
            pair.store(x, WORD)
            found.store(found.load(I64) + inside.resize(I64))
    with b.count(pairs) as position:
        pair = start.offset(position * (2 * WORD))
        y, x = pair.load(F64), pair.load(F64, WORD)
        factor = polar_factor(x, y)
        pair.store(factor * y)
        pair.store(factor * x, WORD)
    with b.when(((count - first) & 1).ne(0)):
        out.store(call_local(b, next_polar_normal, F64, generator, bits), (count - 1) * WORD)


@cache
def _layers() -> ctypes.Array[ctypes.c_double]:
    """Each layer's scale, then each one's limit: below it, a magnitude is only scaled.

    NumPy keeps its tables to itself, so they are read off its sampler, which is fed chosen words.
    """
    words: list[int] = []
    extra_draws, filler = list[int](), itertools.count(0, _GOLDEN_WORD)

    def next_word(_: int) -> int:
        if words:
            return words.pop()
        extra_draws.append(next(filler) % 2**64)
        return extra_draws[-1]

    as_word = ctypes.PYFUNCTYPE(ctypes.c_uint64, ctypes.c_void_p)(next_word)
    as_double = ctypes.PYFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(lambda _: (next_word(0) >> 11) / 2**53)
    fields = (as_double if offset == BITS_NEXT_DOUBLE else as_word for offset in range(0, BITS_SIZE, WORD))
    bits = (ctypes.c_void_p * (BITS_SIZE // WORD))(*(ctypes.cast(field, ctypes.c_void_p) for field in fields))
    sampler = ctypes.PYFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(sampler_address("standard_normal"))

    def drawn(word: int) -> float:
        """Zero unless that one word was enough."""
        words[:], extra_draws[:] = [word], []
        normal: float = sampler(bits)
        return 0.0 if extra_draws else normal

    scales = [drawn(layer | 1 << _MAGNITUDE_BIT) for layer in range(_LAYERS)]
    limits = []
    for layer, scale in enumerate(scales):
        # The part of a layer that lies under the next is sure. Try the guess, with the unused bits set.
        limit = int(min(scales[layer - 1] / scale, 1) * _MAGNITUDES * (1 - 1e-9)) if scale else 0
        word = layer | 1 << _SIGN_BIT | limit << _MAGNITUDE_BIT | -(_MAGNITUDES << _MAGNITUDE_BIT) % 2**64
        limits.append(limit if drawn(word) == -limit * scale else 0)
    return (ctypes.c_double * (2 * _LAYERS))(*scales, *limits)


def _next(bits: Reg, field: int, result: str) -> Reg:
    return bits.builder.call(bits.load(PTR, field), result, bits.load(PTR, BITS_STATE))


def _replaying_bits(b: Builder, bits: Reg) -> Reg:
    """A `bitgen_t` that gives the word kept in it, and then carries on with `bits`."""
    replaying = b.variable(I64, count=_REPLAYED // WORD + 1)
    replaying.store(replaying, BITS_STATE)
    replaying.store(bits, _REAL_BITS)
    for field, result in ((BITS_NEXT_WORD, I64), (BITS_NEXT_DOUBLE, F64)):
        name = f"random.replay_{result}"
        function = Builder(b.module, name, f"internal {result}", [PTR])
        (state,) = function.arguments
        if field == BITS_NEXT_WORD:
            with function.when(state.load(I64, _REPLAYED).eq(0)):
                state.store(function.constant(I64, 1), _REPLAYED)
                function.end(f"ret {state.load(I64, _WORD_KEPT)}")
        function.end(f"ret {_next(state.load(PTR, _REAL_BITS), field, result)}")
        function.close()
        replaying.store(Reg(b, PTR, f"@{name}"), field)
    return replaying


@routine(PTR, PTR, I64)
def ziggurat_normals(b: Builder, bits: Reg, out: Reg, count: Reg) -> None:
    """The one word in a hundred that needs more than scaling is handed back to NumPy's sampler."""
    layers, replaying = b.symbol("random.layers", ctypes.addressof(_layers())), _replaying_bits(b, bits)
    with b.count(count) as position:
        word, target = _next(bits, BITS_NEXT_WORD, I64), out.offset(position * WORD)
        layer = layers.offset((word & (_LAYERS - 1)) * WORD)
        magnitude = (word.op("lshr", _MAGNITUDE_BIT) & (_MAGNITUDES - 1)).cast("sitofp", F64)
        sign = word.op("lshr", _SIGN_BIT).op("shl", 63)
        target.store((magnitude * layer.load(F64)).cast("bitcast", I64) | sign)
        with b.when(magnitude >= layer.load(F64, _LAYERS * WORD), rarely=True):
            replaying.store(word, _WORD_KEPT)
            replaying.store(b.constant(I64, 0), _REPLAYED)
            target.store(BitStream(b, replaying).sampler("standard_normal", F64))
