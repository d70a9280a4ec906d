"""The stream of a NumPy generator, twice over: in native code, and in Python to check a formula by.

A formula is a function of a stream and its parameters. It runs on registers to emit a draw, and on
plain numbers to be compared with the method that it restates.
"""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ..native import objects, random_layout
from ..native.builder import BIT, F64, I32, I64, PTR, Builder, Reg
from ..native.emit import Emit
from ..native.layout import UnknownLayoutError
from ..native.values import Native
from . import mersenne
from .numbers import libm
from .random_gamma import native_gamma, plain_gamma

LEGACY, MODERN = "numpy.random.mtrand.RandomState", "numpy.random._generator.Generator"
Formula = Callable[..., Any]
_C_TYPES: dict[Any, Any] = {F64: ctypes.c_double, I64: ctypes.c_int64, "void": None}
_C_TYPES |= {float: ctypes.c_double, int: ctypes.c_int64}
CHECKED_DRAWS = 24


def is_legacy(cls: type) -> bool:
    return cls.__name__ == "RandomState"


class MissingSamplerError(Exception):
    """This build of NumPy does not export the sampler."""


@cache
def sampler_address(name: str) -> int:
    try:
        library = ctypes.CDLL(sys.modules["numpy.random._generator"].__file__)
        return ctypes.cast(library[f"random_{name}"], ctypes.c_void_p).value or 0
    except (AttributeError, OSError) as error:
        raise MissingSamplerError(name) from error


def call_local(b: Builder, write: Callable[..., Reg], result: str, *arguments: Reg) -> Reg:
    """Call the routine that `write` gives the body of. A module has one copy, however many draws use it."""
    name = f"random.{write.__name__.strip('_')}"
    if routine := b.module.local(name, result, *(x.type for x in arguments)):
        routine.end(f"ret {write(routine, *routine.arguments)}")
        routine.close()
    return b.call(name, result, *arguments)


def _next_double(bits: Reg) -> Reg:
    b, state = bits.builder, bits.load(PTR, random_layout.BITS_STATE)
    return _by_mersenne_or(
        bits,
        lambda: mersenne.unit(b, *mersenne.numpys_state(bits)),
        lambda: b.call_unlocked(bits.load(PTR, random_layout.BITS_NEXT_DOUBLE), F64, state),
    )


def _by_mersenne_or(
    bits: Reg, own: Callable[[], Reg], numpys: Callable[[], Reg], suits: Reg | None = None
) -> Reg:
    """One draw, by our own routine where the generator is MT19937."""
    b = bits.builder
    if not mersenne.numpys_is_known():
        return numpys()
    labels, done = (b.label(), b.label()), b.label()
    b.branch(mersenne.is_numpys(bits) & (suits or True), *labels)
    drawn = b.variable(I64)
    for label, draw in zip(labels, (own, numpys), strict=True):
        b.start(label)
        number = draw()
        drawn.store(number.cast("bitcast", I64))
        b.jump(done)
    b.start(done)
    return drawn.load(I64).cast("bitcast", number.type)


def polar_point(*units: Reg) -> tuple[Reg, Reg, Reg]:
    """From two draws, a point of the square about the origin, and whether it is inside the circle."""
    x, y = (unit * 2.0 - 1.0 for unit in units)
    square = x * x + y * y
    return x, y, (square < 1.0) & square.ne(0)


def polar_factor(x: Reg, y: Reg) -> Reg:
    square = x * x + y * y
    return x.builder.intrinsic("sqrt", libm(x.builder, "log", square) * -2.0 / square)


def next_polar_normal(b: Builder, generator: Reg, bits: Reg) -> Reg:
    """Marsaglia's polar method, which makes two normals and keeps one for the next call."""
    has_spare = generator.offset(random_layout.HAS_SPARE_NORMAL)
    spare = generator.offset(random_layout.SPARE_NORMAL)
    with b.when(has_spare.load(I32).ne(0)):
        kept = spare.load(F64)
        has_spare.store(b.constant(I32, 0))
        spare.store(b.constant(F64, 0))
        b.end(f"ret {kept}")
    with b.repeat() as done:
        x, y, inside = polar_point(_next_double(bits), _next_double(bits))
        b.jump_if(inside, done)
    factor = polar_factor(x, y)
    has_spare.store(b.constant(I32, 1))
    spare.store(factor * x)
    return factor * y


class BitStream:
    """Draws from a `bitgen_t`. A shared routine is given one, once the region has checked the lock."""

    def __init__(self, b: Builder, bits: Reg) -> None:
        self._b, self.bits = b, bits

    def uniform(self) -> Reg:
        return _next_double(self.bits)

    def math(self, name: str, *operands: Reg) -> Reg:
        return libm(self._b, name, *operands)

    def sampler(self, name: str, result: str, *parameters: Reg) -> Reg:
        address = sampler_address(name)
        return self._b.call(f"numpy.random_{name}", result, self.bits, *parameters, address=address)

    def up_to(self, most: Reg, masked: bool) -> Reg:
        """An integer from 0 to `most`, which is unsigned, by masking or else by Lemire's method."""
        b = self._b
        zeros = b.intrinsic("ctlz", most | 1, b.constant(BIT, 0))
        mask = b.constant(I64, -1).op("lshr", zeros)
        zero = b.constant(I64, 0)
        numpys = partial(self.sampler, "bounded_uint64", I64, zero, most, mask, b.constant(I64, masked))
        if not masked:
            return numpys()
        return _by_mersenne_or(
            self.bits,
            lambda: mersenne.up_to(b, *mersenne.numpys_state(self.bits), zero, mask, most),
            numpys,
            (most - 1).compare("ult", 2**32 - 1),
        )


class NativeStream(BitStream):
    """Making one leaves the region if the generator is in use.

    A thread marks the lock as held while it has the GIL, before it touches the state. Native code has
    the GIL throughout a draw, so seeing the lock free is as good as taking it. A loop that lets go of
    the GIL has really taken it.
    """

    def __init__(self, e: Emit, generator: Native) -> None:
        where = random_layout.numpy_generator(generator.atom.cls)
        lock = generator.ref.load(PTR, where.lock)
        e.exit_if(objects.class_of(lock).ne(e.object(where.lock_class)))
        e.exit_if(lock.load(I64, where.held).ne(0) & ~e.unlocking.is_loose)
        super().__init__(e, generator.ref.offset(where.bits))
        self._generator = generator.ref

    def polar_normal(self) -> Reg:
        return call_local(self._b, next_polar_normal, F64, self._generator, self.bits)

    def legacy_gamma(self, shape: Reg) -> Reg:
        return native_gamma(self._b, self, shape)

    def binomial(self, trials: Reg, chance: Reg) -> Reg:
        setup = self._generator.offset(random_layout.BINOMIAL_SETUP)
        return self.sampler("binomial", I64, chance, trials, setup)


class ScratchStream:
    """`NativeStream` on plain numbers."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator
        self._bits = id(generator) + random_layout.numpy_generator(generator.__class__).bits
        self._spare: list[float] = []

    def uniform(self) -> Any:
        interface = self._generator._bit_generator.ctypes
        return interface.next_double(interface.state)

    def polar_normal(self) -> float:
        if self._spare:
            return self._spare.pop()
        square = 0.0
        while not 0 < square < 1:
            x, y = (self.uniform() * 2.0 - 1.0 for _ in range(2))
            square = x * x + y * y
        factor = math.sqrt(math.log(square) * -2.0 / square)
        self._spare.append(factor * x)
        return float(factor * y)

    def math(self, name: str, operand: float) -> Any:
        return getattr(math, name)(operand)

    def sampler(self, name: str, result: str, *parameters: float) -> Any:
        arguments = (self._bits, *parameters)
        signature = ctypes.PYFUNCTYPE(_C_TYPES[result], *(_C_TYPES[type(x)] for x in arguments))
        return signature(sampler_address(name))(*arguments)

    def legacy_gamma(self, shape: float) -> Any:
        return plain_gamma(self, shape)

    def binomial(self, trials: int, chance: float) -> Any:
        return self.sampler(
            "binomial", I64, chance, trials, id(self._generator) + random_layout.BINOMIAL_SETUP
        )

    def up_to(self, most: int, masked: bool) -> Any:
        return self.sampler("bounded_uint64", I64, 0, most, (1 << most.bit_length()) - 1, int(masked))


@cache
def agrees(cls: type, method: str, formula: Formula | None, result: type, *examples: tuple[Any, ...]) -> bool:
    """Whether the method gives a `result` on each example, and the formula, if any, draws just as it does."""
    try:
        theirs, ours = random_layout.scratch_generator(cls), random_layout.scratch_generator(cls)
        stream = ScratchStream(ours)
        for example in examples * (CHECKED_DRAWS // len(examples) if formula else 1):
            drawn = getattr(theirs, method)(*example)
            if type(drawn) is not result or (formula and formula(stream, *example) != drawn):
                return False
    except (UnknownLayoutError, MissingSamplerError):
        return False
    return formula is None or bool(theirs._bit_generator.state == ours._bit_generator.state)


def draws_alike(cls: type, theirs: Callable[[Any], Any], ours: Callable[[ScratchStream], Any]) -> bool:
    """Whether `ours` gives on a stream what `theirs` gives on a generator, and leaves the same state."""
    try:
        first, second = random_layout.scratch_generator(cls), random_layout.scratch_generator(cls)
        if theirs(first) != ours(ScratchStream(second)):
            return False
    except (UnknownLayoutError, MissingSamplerError):
        return False
    return bool(first._bit_generator.state == second._bit_generator.state)
