"""A register that has a value for each lane."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..builder import BIT, F64, I64, PTR, Operand, Reg

if TYPE_CHECKING:
    from .gang import Gang

#: A few steps of this size cannot wrap around.
_LARGEST_STEP = 2**40
#: Below this, a quotient of floats truncates to the quotient of the integers.
_EXACT_DIVIDEND = 2**52


def literal(reg: Reg) -> int | None:
    return int(reg.name) if reg.name.removeprefix("-").isdigit() else None


class Spread(Reg):
    """It is *uniform*, *linear* (the first lane's value and a step) or a vector. `type` is one lane's.

    Idle lanes hold rubbish, so a vector operation must neither trap nor give poison.
    """

    __slots__ = ("is_vector", "step")
    builder: Gang

    def __init__(
        self, gang: Gang, type_: str, name: str, is_vector: bool = False, step: Reg | None = None
    ) -> None:
        super().__init__(gang, type_, name)
        self.is_vector, self.step = is_vector, step

    def __str__(self) -> str:
        return f"{self.builder.spelled(self.type) if self.is_vector else self.type} {self.name}"

    @property
    def is_uniform(self) -> bool:
        return not self.is_vector and self.step is None

    @property
    def first(self) -> Spread:
        assert not self.is_vector
        return Spread(self.builder, self.type, self.name)

    def in_lane(self, lane: Operand) -> Reg:
        gang = self.builder
        if self.is_vector:
            return gang.compute(self.type, f"extractelement {self}, {gang.word(lane)}")
        if self.step is None:
            return self
        distance = _product(self.step, gang.word(lane))
        return self.first.offset(distance) if self.type == PTR else self.first + distance

    @property
    def vector(self) -> Spread:
        gang = self.builder
        if self.is_vector:
            return self
        if self.step is not None:
            distances = gang.lane_numbers * self.step
            first = self.first.vector
            return spread(first.offset(distances) if self.type == PTR else first + distances)
        if not self.name.startswith("%"):
            return Spread(gang, self.type, f"splat ({self})", is_vector=True)
        return gang.shuffled(gang.inserted(gang.undefined(self.type), self, 0), [0] * gang.width)

    def with_step(self, step: Reg | None) -> Spread:
        return Spread(self.builder, self.type, self.name, step=None if step and literal(step) == 0 else step)

    def op(self, instruction: str, other: Operand) -> Reg:
        gang, right = self.builder, spread(self._like(other))
        if self.is_uniform and right.is_uniform:
            return super().op(instruction, right)
        if (linear := self._linear(instruction, right)) is not None:
            return linear
        name = instruction.split()[0]
        if name in ("sdiv", "srem", "udiv", "urem"):
            return self._divided(name, right)
        result = gang.on_vectors(self.type, f"{name} {self.vector}, {right.vector.name}")
        return result.frozen if name in ("shl", "lshr", "ashr") and literal(right) is None else result

    def _linear(self, instruction: str, right: Spread) -> Spread | None:
        gang, name = self.builder, instruction.split()[0]
        if self.is_vector or right.is_vector or name not in ("add", "sub", "mul"):
            return None
        steps = [x.step or gang.word(0) for x in (self, right)]
        if name != "mul":
            step = _sum(steps[0], _product(steps[1], gang.word(1 if name == "add" else -1)))
        elif self.step is None or right.step is None:
            step = _product(steps[0], right) if self.step else _product(self, steps[1])
        else:
            return None
        if "nsw" not in instruction and step not in (self.step, right.step):
            if literal(step) is None:
                gang.exit_if((step + _LARGEST_STEP).compare("ugt", 2 * _LARGEST_STEP))
            elif abs(int(step.name)) > _LARGEST_STEP:
                return None
        # The first lane may be idle, so its arithmetic may wrap.
        return spread(self.first.op(instruction if gang.is_full else name, right.first)).with_step(step)

    def _divided(self, name: str, right: Spread) -> Reg:
        """Processors divide vectors of floats, but integers only one at a time."""
        gang = self.builder
        is_unusual = right.eq(0) | right.eq(-1) if name[0] == "s" else right.eq(0)
        if literal(right) in (None, 0, -1):
            gang.exit_if(is_unusual)
            right = spread(is_unusual.select(1, right))
        one_by_one = f"{name} {self.vector}, {right.vector.name}"
        if self.type != I64 or name[0] == "u":
            return gang.on_vectors(self.type, one_by_one)
        quotient = (self.cast("sitofp", F64) / right.cast("sitofp", F64)).cast("fptosi", I64)
        result = gang.variable(I64, quotient if name == "sdiv" else self - quotient * right)
        with gang.when((self + _EXACT_DIVIDEND).compare("uge", 2 * _EXACT_DIVIDEND), rarely=True):
            result.store(gang.on_vectors(I64, one_by_one))
        return result.load(I64)

    @property
    def frozen(self) -> Spread:
        return self.builder.on_vectors(self.type, f"freeze {self}")

    def compare(self, predicate: str, other: Operand) -> Reg:
        right = spread(self._like(other))
        if self.is_uniform and right.is_uniform:
            return super().compare(predicate, right)
        instruction = "fcmp" if self.is_float else "icmp"
        return self.builder.on_vectors(BIT, f"{instruction} {predicate} {self.vector}, {right.vector.name}")

    def cast(self, instruction: str, type_: str) -> Reg:
        if self.is_uniform or type_ == self.type:
            return super().cast(instruction, type_)
        result = self.builder.on_vectors(
            type_, f"{instruction} {self.vector} to {self.builder.spelled(type_)}"
        )
        return result.frozen if instruction in ("fptosi", "fptoui") else result

    def __neg__(self) -> Reg:
        if self.is_float and self.is_vector:
            return self.builder.on_vectors(self.type, f"fneg {self}")
        return super().__neg__()

    def select(self, chosen: Operand, otherwise: Operand, unpredictable: bool = False) -> Reg:
        model = next((x for x in (chosen, otherwise) if isinstance(x, Reg)), self.builder.word(0))
        first, second = spread(model._like(chosen)), spread(model._like(otherwise))
        if self.is_uniform and first.is_uniform and second.is_uniform:
            return super().select(first, second)
        return self.builder.on_vectors(first.type, f"select {self}, {first.vector}, {second.vector}")

    def offset(self, distance: Operand) -> Reg:
        gang = self.builder
        if not isinstance(distance, Reg) and distance == 0:
            return self
        moved = spread(gang.word(distance))
        if self.is_vector or moved.is_vector:
            return gang.on_vectors(PTR, f"getelementptr i8, {self.vector}, {moved.vector}")
        first = gang.compute(PTR, f"getelementptr i8, {self.first}, {moved.first}")
        return first.with_step(_sum(self.step or gang.word(0), moved.step or gang.word(0)))

    def load(self, type_: str, offset: Operand = 0, align: int = 0) -> Reg:
        return self.builder.memory.load(spread(self.offset(offset)), type_)

    def store(self, value: Reg, offset: Operand = 0, align: int = 0) -> None:
        self.builder.memory.store(spread(self.offset(offset)), spread(value))


class Variable(Spread):
    """A vector on the stack, of which a store changes only the active lanes."""

    __slots__ = ()

    def load(self, type_: str, offset: Operand = 0, align: int = 0) -> Reg:
        return self.builder.on_vectors(type_, f"load {self.builder.spelled(type_)}, {self}")

    def store(self, value: Reg, offset: Operand = 0, align: int = 0) -> None:
        gang = self.builder
        self.overwrite(value if gang.is_full else gang.mask.select(value, self.load(value.type)))

    def overwrite(self, value: Reg) -> None:
        self.builder.write(f"store {spread(value).vector}, {self}")


def spread(reg: Reg) -> Spread:
    assert isinstance(reg, Spread)
    return reg


def _sum(left: Reg, right: Reg) -> Reg:
    first, second = literal(left), literal(right)
    if first == 0 or second == 0:
        return right if first == 0 else left
    return left + right if first is None or second is None else left.builder.constant(I64, first + second)


def _product(left: Reg, right: Reg) -> Reg:
    first, second = literal(left), literal(right)
    if first == 1 or second == 0:
        return right
    if second == 1 or first == 0:
        return left
    return left * right if first is None or second is None else left.builder.constant(I64, first * second)
