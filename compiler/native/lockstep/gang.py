"""What an op's native form gets in place of an `Emit`, so that it runs in all lanes at once.

A guard that fails only marks its lane as *lost*. Scalar code then does that iteration, and exits as usual.
So a guard here may be stricter than the form asked for.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from ...ir.graph import VARIES, Value
from ...ir.op import Form
from ...ir.types import INT64_MAX, Atom, Type
from ...reasons import NumPyErrors, Reason
from .. import objects
from ..builder import BIT, F64, I64, PTR, Builder, Operand, Reg
from ..forms import FormWriter
from ..values import Merge, Native
from .budget import Budget
from .memory import Memory
from .spread import Spread, Variable, literal, spread

#: One call of a library, in nodes.
_CALL_WORK = 32
#: Intrinsics whose second operand is one constant for all lanes.
_TAKE_A_FLAG = {"abs", "ctlz", "cttz"}


class UnsuitedError(Exception):
    """A form did something that has no meaning in lanes."""


class Natives(dict[Value, Native]):
    """No one need put the constants in."""

    def __init__(self, b: Builder) -> None:
        self._b = b

    def __missing__(self, value: Value) -> Native:
        if value.constant is VARIES:
            raise UnsuitedError("a value that the region does not hand over")
        return objects.constant_of(self._b, value)


class Gang(FormWriter):
    """It writes into another builder's function."""

    def __init__(self, b: Builder, width: int, numpy_errors: NumPyErrors, branches: bool) -> None:
        """Unless it `branches`, it writes straight code, in which every register outlives its arm."""
        self.b, self.module, self.width, self.branches = b, b.module, width, branches
        self.numpy_errors, self._unchecked = numpy_errors, {}
        self.natives = Natives(self)
        self.remembered: dict[Any, Any] = {}
        self.null, self.taken, self.reachable = Spread(self, PTR, "null"), None, True
        self.memory = Memory(self)
        #: The lanes that are at this point of the code.
        self.mask = self.everyone = spread(self.constant(BIT, True)).vector
        self.lane_numbers = Spread(self, I64, f"<{', '.join(f'i64 {n}' for n in range(width))}>", True)
        self._lost = self.variable(BIT)
        #: Where to go when all lanes are lost.
        self.abandon = b.label()
        #: Where there are inner loops.
        self.budget: Budget | None = None
        #: In a rehearsal: how many iterations the guards on uniform and linear values are to hold for.
        self.horizon: Reg | None = None
        self._is_rehearsed = False

    def __getattr__(self, name: str) -> NoReturn:
        """The rest of what an `Emit` offers is about objects and control flow."""
        self.refuse(name)

    def refuse(self, what: str) -> NoReturn:
        raise UnsuitedError(what)

    def end_rehearsal(self) -> None:
        self.horizon, self._is_rehearsed = None, True
        self.memory.end_rehearsal()

    def restart(self) -> None:
        self._lost.overwrite(self.zero(BIT))

    def spelled(self, type_: str) -> str:
        return f"<{self.width} x {type_}>"

    def write(self, instruction: str) -> None:
        self.b.write(instruction)

    def compute(self, type_: str, instruction: str) -> Spread:
        return self.uniform(self.b.compute(type_, instruction))

    def on_vectors(self, type_: str, instruction: str) -> Spread:
        return Spread(self, type_, self.b.compute(type_, instruction).name, is_vector=True)

    def uniform(self, reg: Reg) -> Spread:
        return Spread(self, reg.type, reg.name)

    def constant(self, type_: str, value: float) -> Reg:
        return self.uniform(self.b.constant(type_, value))

    def word(self, value: Operand) -> Reg:
        return value if isinstance(value, Reg) else self.constant(I64, value)

    def zero(self, type_: str) -> Reg:
        return self.constant(type_, 0)

    def symbol(self, name: str, address: int) -> Reg:
        return self.uniform(self.b.symbol(name, address))

    def undefined(self, type_: str) -> Spread:
        return Spread(self, type_, "poison", is_vector=True)

    def inserted(self, vector: Spread, item: Reg, lane: Operand) -> Spread:
        return self.on_vectors(vector.type, f"insertelement {vector}, {item}, {self.word(lane)}")

    def shuffled(self, vector: Spread, order: Sequence[int]) -> Spread:
        lanes = ", ".join(f"i32 {lane}" for lane in order)
        return self.on_vectors(
            vector.type, f"shufflevector {vector}, {vector}, {self.spelled('i32')} <{lanes}>"
        )

    def variable(self, type_: str, initial: Operand | None = None, count: int = 1) -> Variable:
        if count != 1:
            raise UnsuitedError("variable")
        made = Variable(self, PTR, self.b.variable(self.spelled(type_)).name)
        made.overwrite(initial if isinstance(initial, Reg) else self.constant(type_, initial or 0))
        return made

    @property
    def is_full(self) -> bool:
        return self.mask is self.everyone

    @property
    def lost(self) -> Reg:
        return self._lost.load(BIT)

    def bits(self, lanes: Reg) -> Reg:
        """A scalar with a bit for each lane."""
        return self.b.compute(f"i{self.width}", f"bitcast {spread(lanes).vector} to i{self.width}")

    def any(self, lanes: Reg) -> Reg:
        return self.bits(lanes).ne(0)

    def among(self, condition: Reg) -> Spread:
        return spread(condition if self.is_full else self.mask & condition).vector

    def lose(self, lanes: Reg) -> None:
        self._lost.overwrite(self.lost | lanes)

    def exit_if(self, condition: Reg, reason: Reason = Reason.UNUSUAL) -> None:
        if not spread(condition).is_uniform:
            self.lose(self.among(condition))
        elif not self._is_rehearsed:
            self.b.jump_if(condition, self.abandon, rarely=True)

    def settle_flags(self) -> None:
        for result, _ in self._unchecked.values():
            self.exit_if(result.is_not_finite())
        self._unchecked.clear()

    @contextmanager
    def masked(self, mask: Spread) -> Iterator[None]:
        outer = self.mask, self._unchecked
        self.mask, self._unchecked = mask, {}
        yield
        self.settle_flags()
        self.mask, self._unchecked = outer

    @contextmanager
    def where(self, condition: Reg, skips: bool, rarely: bool = False) -> Iterator[None]:
        """With `skips`, the block runs only if some lane needs it."""
        if not skips:
            with self.masked(self.among(condition)):
                yield
        elif spread(condition).is_uniform:
            with self.b.when(condition, rarely), self.masked(self.mask):
                yield
        else:
            # The rehearsal may not have come this way.
            mask, was_rehearsed, self._is_rehearsed = self.among(condition), self._is_rehearsed, False
            with self.b.when(self.any(mask), rarely), self.masked(mask):
                yield
            self._is_rehearsed = was_rehearsed

    @contextmanager
    def when(self, condition: Reg, rarely: bool = False) -> Iterator[None]:
        with self.where(condition, skips=True, rarely=rarely):
            yield

    def intrinsic(self, name: str, *arguments: Reg, result: str = "") -> Reg:
        if all(spread(argument).is_uniform for argument in arguments):
            return self.uniform(self.b.intrinsic(name, *arguments, result=result))
        parts = [
            str(x) if n and name in _TAKE_A_FLAG else str(spread(x).vector) for n, x in enumerate(arguments)
        ]
        type_, listed = result or arguments[0].type, ", ".join(parts)
        return self.on_vectors(type_, f"call {self.spelled(type_)} @llvm.{name}({listed})")

    def overflowing(self, name: str, left: Reg, right: Reg) -> tuple[Reg, Reg]:
        """It may report an overflow that was only near."""
        operands, action = (spread(left), spread(right)), name[1:]
        if all(operand.is_uniform for operand in operands):
            result, overflow = self.b.overflowing(name, left, right)
            return self.uniform(result), self.uniform(overflow)
        result = spread(left.op(action, right))
        if not result.is_vector and self.is_full:
            ends = [self._ends(operand) for operand in operands]
            first, last = (self.overflowing(name, *pair)[1] for pair in zip(*ends, strict=True))
            return result, first | last
        if action == "mul":
            cast, bits = ("sitofp", left.bits - 1) if name[0] == "s" else ("uitofp", left.bits)
            return result, abs(left.cast(cast, F64) * right.cast(cast, F64)) > 0.999 * 2.0**bits
        if name[0] == "s" and (given := literal(right)) is not None and left.bits == 64:
            added = given if action == "add" else -given
            return result, left > INT64_MAX - added if added >= 0 else left < -INT64_MAX - 1 - added
        if name[0] == "u":
            return result, result.compare("ult", left) if action == "add" else left.compare("ult", right)
        return result, ((left ^ result) & ((right ^ result) if action == "add" else (left ^ right))) < 0

    def _ends(self, number: Spread) -> tuple[Reg, Reg]:
        """The first lane's value and the last's, between which the others lie."""
        if number.step is None:
            return number, number
        reach, is_far = self.overflowing("smul", number.step, (self.horizon or self.word(self.width)) - 1)
        last, wraps = self.overflowing("sadd", number.first, reach)
        self.exit_if(is_far | wraps)
        return number.first, last

    def position_in(self, index: Reg, length: Reg) -> Reg:
        index = spread(index)
        if index.step is None or not spread(length).is_uniform:
            return super().position_in(index, length)
        # Counting from the end would break the line, and is left to scalar code.
        if not self.is_full:
            self.exit_if(index.compare("uge", length))
            return index
        self.exit_if(index.first.compare("uge", length))
        if self.horizon is None:
            self.exit_if(index.in_lane(self.width - 1).compare("uge", length))
        else:
            room = (index.step < 0).select(index.first, length - 1 - index.first)
            pace = self.intrinsic("umax", abs(index.step), self.word(1))
            self.horizon = self.intrinsic("smin", self.horizon, room.op("udiv", pace) + 1)
            self.exit_if(self.horizon < self.width)
        return index

    def call(self, callee: str | Reg, result: str, *arguments: Reg, **details: Any) -> Reg:
        if callee == "llvm.assume":
            return self.null
        if not isinstance(callee, str) or not callee.startswith("libm."):
            raise UnsuitedError("call")
        if all(spread(argument).is_uniform for argument in arguments):
            self.charge_calls(1)
            return self.uniform(self.b.call(callee, result, *arguments, **details))
        operands, results = [self.in_memory(x) for x in arguments], self.in_memory(self.zero(result))
        size = arguments[0].bits // 8
        with self.each_lane() as lane:
            self.charge_calls(1)
            numbers = (operand.load(result, lane * size) for operand in operands)
            results.store(self.b.call(callee, result, *numbers, **details), lane * size)
        return self.on_vectors(result, f"load {self.spelled(result)}, {results}")

    def charge_calls(self, count: int) -> None:
        if self.budget is not None:
            self.budget.charge(count * _CALL_WORK)

    def in_memory(self, number: Reg) -> Reg:
        """The address of a copy, as a scalar."""
        address = self.b.variable(self.spelled(number.type))
        address.store(spread(number).vector)
        return address

    @contextmanager
    def each_lane(self) -> Iterator[Reg]:
        """A scalar loop over the numbers of the active lanes."""
        b, left = self.b, self.b.variable(I64, self.bits(self.mask).resize(I64))
        head, done = b.label(), b.label()
        b.start(head)
        lanes = left.load(I64)
        b.jump_if(lanes.eq(0), done)
        left.store(lanes & (lanes - 1))
        yield b.intrinsic("cttz", lanes, b.constant(BIT, True))
        b.jump(head, as_written=True)
        b.start(done)

    def _dispatch_unions(
        self, forms: dict[tuple[Atom, ...], Form], operands: Sequence[Native], results: list[Type]
    ) -> list[Native]:
        merges, covered = [Merge(self, type_) for type_ in results], self.constant(BIT, False)
        for atoms, form in forms.items():
            pairs, holds = list(zip(operands, atoms, strict=True)), self.constant(BIT, True)
            for operand, atom in pairs:
                holds &= operand.holds(atom)
            covered |= holds
            with self.where(holds, skips=self.branches and len(forms) > 1):
                given = self.write_form(form, [operand.narrowed(atom) for operand, atom in pairs])
                for merge, value in zip(merges, given, strict=False):
                    merge.put(value)
        self.exit_if(~covered)
        return [merge.get() for merge in merges]
