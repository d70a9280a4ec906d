"""Lets a formula for one number run on a vector of them.

Floating-point operations are LLVM's constrained ones. A plain one may be dropped, or masked by a later
`select`, and the flag that NumPy would have reported would go with it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from ...ir.types import Number
from .. import objects, processor
from ..builder import BIT, BYTE, F64, I64, Builder, Operand, Reg
from ..ndarrays import Parts
from ..values import machine_type

_ROUNDED = frozenset({"fadd", "fsub", "fmul", "fdiv", "fma", "sqrt", "rint", "fptrunc", "sitofp", "uitofp"})
_CONSTRAINED = _ROUNDED | {"fcmp", "fpext", "fptosi", "fptoui", "floor", "ceil", "trunc"}


class Lanes(Reg):
    """Its `type` is that of one lane."""

    __slots__ = ()
    builder: Lanewise

    def __str__(self) -> str:
        return f"{self.builder.spelled(self.type)} {self.name}"

    def op(self, instruction: str, other: Operand) -> Reg:
        if self.is_float:
            return self.builder.intrinsic(instruction, self, self._like(other))
        return super().op(instruction, other)

    def compare(self, predicate: str, other: Operand) -> Reg:
        if self.is_float:
            return self.builder.call_on("fcmp", BIT, [self, self._like(other), f'metadata !"{predicate}"'])
        return super().compare(predicate, other)

    def cast(self, instruction: str, type_: str) -> Reg:
        if type_ == self.type:
            return self
        if instruction in _CONSTRAINED - {"trunc"}:
            return self.builder.call_on(instruction, type_, [self])
        return self.builder.compute(type_, f"{instruction} {self} to {self.builder.spelled(type_)}")


class Lanewise(Builder):
    """What formulas get in place of an `Emit`. It writes into another builder's function."""

    def __init__(self, b: Builder, width: int, status: Reg, refused: int) -> None:
        self._b, self._width, self._status, self._refused = b, width, status, refused

    def spelled(self, type_: str) -> str:
        return type_ if self._width == 1 else f"<{self._width} x {type_}>"

    def compute(self, type_: str, instruction: str) -> Reg:
        return Lanes(self, type_, self._b.compute(type_, instruction).name)

    def constant(self, type_: str, value: float) -> Reg:
        return Lanes(self, type_, self._b.constant(self.spelled(type_), value).name)

    def intrinsic(self, name: str, *arguments: Reg, result: str = "") -> Reg:
        return self.call_on(name, result or arguments[0].type, arguments)

    def call_on(self, name: str, result: str, arguments: Sequence[Reg | str]) -> Reg:
        listed, traits = list(map(str, arguments)), ""
        if name in _CONSTRAINED:
            listed += ['metadata !"round.tonearest"'] * (name in _ROUNDED) + ['metadata !"fpexcept.strict"']
            name, traits = f"experimental.constrained.{name}", " strictfp"
        return self.compute(result, f"call {self.spelled(result)} @llvm.{name}({', '.join(listed)}){traits}")

    def check_flags(self, result: Reg, *operands: Reg, spreads: Sequence[Reg] = ()) -> Reg:
        """The processor's own flags are read after the tile."""
        return result

    def exit_if(self, condition: Reg, reason: object = None) -> None:
        self.report(condition, self._refused)

    def report(self, condition: Reg, bits: int) -> None:
        """Set bits of the tile's status if the condition holds in any lane."""
        self._status.store(self._status.load(I64) | self._any(condition).select(bits, 0))

    def report_if_not_finite(self, number: Reg, bits: int) -> None:
        self._status.store(self._status.load(I64) | self._any_not_finite(number).select(bits, 0))

    def if_any_not_finite(self, number: Reg) -> AbstractContextManager[None]:
        return self._b.when(self._any_not_finite(number), rarely=True)

    def _any_not_finite(self, number: Reg) -> Reg:
        """An exponent of all ones carries into the sign. Joining masks would be slower than joining those."""
        if self._width == 1 or processor.has_mask_registers():
            return self._any(number.is_not_finite())
        integer, lowest = f"i{number.bits}", 1 << (52 if number.bits == 64 else 23)
        signs = (number.cast("bitcast", integer) & ~(1 << number.bits - 1)) + lowest
        half = Lanewise(self._b, self._width // 2, self._status, self._refused)
        first, second = (
            half._shuffled(integer, str(signs), range(start, start + half._width))
            for start in (0, half._width)
        )
        return half._any((first | second) < 0)

    def if_any(self, condition: Reg) -> AbstractContextManager[None]:
        return self._b.when(self._any(condition), rarely=True)

    def mended(self, value: Reg, is_wrong: Reg, right: Callable[[], Reg]) -> Reg:
        result = self._b.variable(self.spelled(value.type), value)
        with self.if_any(is_wrong):
            result.store(right())
        return self.recall(result, value.type)

    def _any(self, condition: Reg) -> Reg:
        return self.bits_of(condition).ne(0)

    def bits_of(self, condition: Reg) -> Reg:
        """An integer with a bit for each lane."""
        return self._b.compute(f"i{self._width}", f"bitcast {condition} to i{self._width}")

    def splat(self, parts: Parts) -> Parts:
        if self._width == 1:
            return tuple(Lanes(self, part.type, part.name) for part in parts)
        firsts = (self._inserted(Lanes(self, part.type, "poison"), part, 0) for part in parts)
        return tuple(self._shuffled(first.type, str(first), [0] * self._width) for first in firsts)

    def recall(self, variable: Reg, type_: str) -> Reg:
        return Lanes(self, type_, variable.load(self.spelled(type_)).name)

    def _inserted(self, vector: Reg, part: Reg, lane: int) -> Reg:
        return self.compute(part.type, f"insertelement {vector}, {part}, i64 {lane}")

    def _shuffled(self, type_: str, first: str, order: Sequence[int], second: str = "") -> Reg:
        mask = ", ".join(f"i32 {lane}" for lane in order)
        return self.compute(type_, f"shufflevector {first}, {second or first}, <{len(order)} x i32> <{mask}>")

    def load(self, address: Reg, element: Number, stride: Reg | None) -> Parts:
        """A stride of None stands for the element's size."""
        if self._width == 1:
            return self.splat(objects.load_number(address, element))
        if stride is not None:
            numbers = [objects.load_number(address.offset(stride * n), element) for n in range(self._width)]
            vectors: list[Reg] = [Lanes(self, part.type, "poison") for part in numbers[0]]
            for lane, parts in enumerate(numbers):
                vectors = [self._inserted(*pair, lane) for pair in zip(vectors, parts, strict=True)]
            return tuple(vectors)
        type_ = BYTE if element.kind == "b" else machine_type(element)
        if element.kind == "c":
            both = str(address.load(f"<{2 * self._width} x {type_}>", align=1))
            return tuple(self._shuffled(type_, both, range(half, 2 * self._width, 2)) for half in (0, 1))
        vector = Lanes(self, type_, address.load(self.spelled(type_), align=1).name)
        return (vector.ne(0) if element.kind == "b" else vector,)

    def rows_of(self, table: Reg, rows: Reg, columns: int) -> list[Reg]:
        """Each column of a table of doubles, at each lane's row. Gathering is slower on many processors."""
        kind = f"<{columns} x {F64}>"
        pieces = [table.load(kind, self._lane(rows, n) * (columns * 8), align=8) for n in range(self._width)]
        while len(pieces) > 1:
            length = columns * self._width // len(pieces) * 2
            joined = (
                self._shuffled(F64, str(x), range(length), str(y))
                for x, y in zip(pieces[::2], pieces[1::2], strict=True)
            )
            pieces = [Reg(self._b, f"<{length} x {F64}>", both.name) for both in joined]
        return [
            self._shuffled(F64, str(pieces[0]), range(n, columns * self._width, columns))
            for n in range(columns)
        ]

    def load_backwards(self, address: Reg, element: Number) -> Parts:
        parts = self.load(address.offset((1 - self._width) * element.itemsize), element, None)
        order = range(self._width)[::-1]
        return parts if self._width == 1 else tuple(self._shuffled(x.type, str(x), order) for x in parts)

    def store(self, address: Reg, parts: Parts, stride: Reg | None, chosen: Reg | None = None) -> None:
        """In the `chosen` lanes, of which there is at least one, or else in all."""
        if self._width == 1:
            return objects.store_number(address, parts)
        if stride is not None:
            nowhere = None if chosen is None else self._b.variable(I64, count=2)
            for n in range(self._width):
                place = address.offset(stride * n)
                place = self._lane(chosen, n).select(place, nowhere) if chosen and nowhere else place
                objects.store_number(place, tuple(self._lane(part, n) for part in parts))
            return None
        vector = parts[0].resize(BYTE) if parts[0].type == BIT else parts[0]
        if len(parts) == 2:
            vector, chosen = self._interleaved(*parts), chosen and self._interleaved(chosen, chosen)
        if chosen is None:
            return address.store(vector, align=1)
        return self._b.write(f"call void @llvm.masked.store({vector}, ptr align 1 {address.name}, {chosen})")

    def _lane(self, vector: Reg, n: int) -> Reg:
        return self._b.compute(vector.type, f"extractelement {vector}, i64 {n}")

    def _interleaved(self, first: Reg, second: Reg) -> Reg:
        order = [lane + half * self._width for lane in range(self._width) for half in (0, 1)]
        both = self._shuffled(first.type, str(first), order, str(second))
        return Reg(self._b, f"<{len(order)} x {both.type}>", both.name)
