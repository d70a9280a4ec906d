"""The stream of a `random.Random`, twice over, as `random_streams` has that of a NumPy generator."""

from __future__ import annotations

import math
import random
from functools import cache
from typing import Any

from ..native import layout, objects, random_layout
from ..native.builder import BIT, F64, I32, I64, PTR, Builder, Reg
from ..native.emit import Emit
from ..native.layout import UnknownLayoutError
from ..native.values import Native
from . import mersenne
from .numbers import libm
from .random_patches import NORMAL_RATIO, TWO_PI
from .random_streams import CHECKED_DRAWS, Formula, call_local

_GET_BITS = vars(random.Random.__mro__[1])["getrandbits"]


def _state(twister: Reg) -> tuple[Reg, Reg]:
    return twister.offset(random_layout.TWISTER_WORDS), twister.offset(random_layout.TWISTER_POSITION)


def _twister_bits(b: Builder, twister: Reg, count: Reg) -> Reg:
    """From 1 to 64 bits. The low word comes first, and the last word gives its high bits."""
    state = _state(twister)
    low = mersenne.next_word(*state)
    with b.when(count <= 32):
        b.end(f"ret {low.op('lshr', -count + 32)}")
    return mersenne.next_word(*state).op("lshr", -count + 64).op("shl", 32) | low


def _twister_below(b: Builder, twister: Reg, limit: Reg) -> Reg:
    count = -b.intrinsic("ctlz", limit, b.constant(BIT, 0)) + 64
    with b.when(count <= 32):
        b.end(f"ret {mersenne.up_to(b, *_state(twister), -count + 32, b.constant(I64, -1), limit - 1)}")
    with b.repeat() as done:
        drawn = call_local(b, _twister_bits, I64, twister, count)
        b.jump_if(drawn < limit, done)
    return drawn


def _ratio_trial(stream: Any) -> tuple[Any, Any]:
    """One try of Kinderman and Monahan's method: a normal, and whether to accept it."""
    first, second = stream.uniform(), -stream.uniform() + 1.0
    normal = (first - 0.5) * NORMAL_RATIO / second
    return normal, normal * normal / 4.0 <= -stream.math("log", second)


def _normal_pair(stream: Any) -> tuple[Any, Any]:
    """The Box-Muller transform."""
    angle = stream.uniform() * TWO_PI
    radius = stream.math("sqrt", stream.math("log", -stream.uniform() + 1.0) * -2.0)
    return stream.math("cos", angle) * radius, stream.math("sin", angle) * radius


class NativeTwister:
    """Making one leaves the region unless `gauss_next` is the only attribute, so that none hides a method."""

    def __init__(self, e: Emit, twister: Native) -> None:
        self._e, self._ref = e, twister.ref
        e.exit_if(objects.class_of(twister.ref).ne(e.object(twister.atom.cls)))
        field = twister.ref.offset(random_layout.TWISTER_DICTIONARY)
        # The dictionary may not have been made yet. Then Python 3.12 sets the low bit, and others leave null.
        with e.when(field.load(I64).eq(0) | (field.load(I64) & 1).ne(0), rarely=True):
            e.call(
                "Py_DecRef", "void", e.allocated(e.call("PyObject_GenericGetDict", PTR, twister.ref, e.null))
            )
        attributes = field.load(PTR)
        keys = e.symbol("random.keys", random_layout.twister_keys(twister.atom.cls))
        shared = attributes.load(PTR, random_layout.DICTIONARY_KEYS).eq(keys)
        e.exit_if(~shared | objects.size_of(attributes).ne(1))
        self._spare = attributes.load(PTR, random_layout.DICTIONARY_VALUES).offset(random_layout.FIRST_VALUE)
        e.exit_if(self._spare.load(PTR).eq(0))

    def uniform(self) -> Reg:
        return mersenne.unit(self._e, *_state(self._ref))

    def bits(self, count: Reg) -> Reg:
        return call_local(self._e, _twister_bits, I64, self._ref, count)

    def below(self, limit: Reg) -> Reg:
        return call_local(self._e, _twister_below, I64, self._ref, limit)

    def put_back(self) -> None:
        """Make the last word the next one. A draw that took it after rejecting others then repeats itself."""
        position = self._ref.offset(random_layout.TWISTER_POSITION)
        position.store(position.load(I32) - 1)

    def math(self, name: str, operand: Reg) -> Reg:
        return self._e.intrinsic(name, operand) if name == "sqrt" else libm(self._e, name, operand)

    def ratio_normal(self) -> Reg:
        with self._e.repeat() as done:
            normal: Reg
            normal, accepted = _ratio_trial(self)
            self._e.jump_if(accepted, done)
        return normal

    def paired_normal(self) -> Reg:
        e, old = self._e, self._spare.load(PTR)
        normal, is_empty = e.variable(F64), old.eq(e.object(None))
        with e.when(~is_empty):
            e.exit_if(objects.class_of(old).ne(e.object(float)))
            normal.store(old.load(F64, layout.PAYLOAD))
            self._spare.store(objects.incref(e.object(None)))
        with e.when(is_empty):
            # Allocating can fail, so it comes before the draw.
            spare = e.allocated(e.call("PyFloat_FromDouble", PTR, e.constant(F64, 0)))
            first, second = _normal_pair(self)
            normal.store(first)
            spare.store(second, layout.PAYLOAD)
            self._spare.store(spare)
        e.call("Py_DecRef", "void", old)
        return normal.load(F64)


class ScratchTwister:
    """`NativeTwister` on plain numbers."""

    def __init__(self, twister: random.Random) -> None:
        self._twister = twister
        self._spare: list[float] = []

    def _word(self) -> int:
        return int(_GET_BITS(self._twister, 32))

    def uniform(self) -> float:
        return (self._word() >> 5 << 26 | self._word() >> 6) * 2.0**-53

    def bits(self, count: int) -> int:
        low = self._word()
        return low >> 32 - count if count <= 32 else self._word() >> 64 - count << 32 | low

    def below(self, limit: int) -> int:
        while (drawn := self.bits(limit.bit_length())) >= limit:
            pass
        return drawn

    def math(self, name: str, operand: float) -> Any:
        return getattr(math, name)(operand)

    def ratio_normal(self) -> Any:
        while True:
            normal, accepted = _ratio_trial(self)
            if accepted:
                return normal

    def paired_normal(self) -> float:
        self._spare = self._spare or list(_normal_pair(self))
        return self._spare.pop(0)


@cache
def agrees(cls: type, method: str, formula: Formula, *examples: tuple[Any, ...]) -> bool:
    """Whether the formula draws just as this version of Python does."""
    try:
        random_layout.twister_keys(cls)
    except UnknownLayoutError:
        return False
    theirs, ours = random_layout.scratch_twister(cls), random_layout.scratch_twister(cls)
    stream = ScratchTwister(ours)
    trials = examples * (CHECKED_DRAWS // len(examples))
    return all(formula(stream, *example) == getattr(theirs, method)(*example) for example in trials)
