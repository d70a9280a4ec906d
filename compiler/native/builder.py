"""Writes LLVM assembly as text, which is several times quicker than building llvmlite's objects."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .layout import WORD

BIT, BYTE, I32, I64, I128, F32, F64, PTR = "i1", "i8", "i32", "i64", "i128", "float", "double", "ptr"
_UNPREDICTABLE = ", !unpredictable !1"
_RARELY = ", !prof !0"
_MAX_LINES_REFINING_DRAFT = 1500
_METADATA = """
!0 = !{!"branch_weights", i32 1, i32 100000}
!1 = !{}
!2 = distinct !{!2, !3}
!3 = !{!"llvm.loop.disable_nonforced"}
"""


class Reg:
    """A register or literal. Operators are signed or ordered, and never carry fast-math flags."""

    __slots__ = ("builder", "name", "type")

    def __init__(self, builder: Builder, type_: str, name: str) -> None:
        self.builder, self.type, self.name = builder, type_, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def is_float(self) -> bool:
        return self.type in (F32, F64)

    @property
    def bits(self) -> int:
        return {F32: 32, F64: 64, PTR: 64}.get(self.type) or int(self.type[1:])

    def _like(self, other: Operand) -> Reg:
        return other if isinstance(other, Reg) else self.builder.constant(self.type, other)

    def op(self, instruction: str, other: Operand) -> Reg:
        return self.builder.compute(self.type, f"{instruction} {self}, {self._like(other).name}")

    def compare(self, predicate: str, other: Operand) -> Reg:
        instruction = "fcmp" if self.is_float else "icmp"
        return self.builder.compute(BIT, f"{instruction} {predicate} {self}, {self._like(other).name}")

    def cast(self, instruction: str, type_: str) -> Reg:
        return self if type_ == self.type else self.builder.compute(type_, f"{instruction} {self} to {type_}")

    def resize(self, type_: str, signed: bool = False) -> Reg:
        """The same integer, or the nearest float, at another width."""
        if self.is_float:
            return self.cast("fpext" if type_ == F64 else "fptrunc", type_)
        return self.cast("trunc" if int(type_[1:]) < self.bits else "sext" if signed else "zext", type_)

    def __add__(self, other: Operand) -> Reg:
        return self.op("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Operand) -> Reg:
        return self.op("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: Operand) -> Reg:
        return self.op("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Operand) -> Reg:
        return self.op("fdiv", other)

    def __and__(self, other: Operand) -> Reg:
        return self.op("and", other)

    def __or__(self, other: Operand) -> Reg:
        return self.op("or", other)

    def __xor__(self, other: Operand) -> Reg:
        return self.op("xor", other)

    def __invert__(self) -> Reg:
        return self ^ -1

    def __neg__(self) -> Reg:
        return self.builder.compute(self.type, f"fneg {self}") if self.is_float else self._like(0) - self

    def __abs__(self) -> Reg:
        """The most negative integer stays as it is, which is right if read as unsigned."""
        if self.is_float:
            return self.builder.intrinsic("fabs", self)
        return self if self.name.isdigit() else (self < 0).select(-self, self)

    def __lt__(self, other: Operand) -> Reg:
        return self.compare("olt" if self.is_float else "slt", other)

    def __le__(self, other: Operand) -> Reg:
        return self.compare("ole" if self.is_float else "sle", other)

    def __gt__(self, other: Operand) -> Reg:
        return self.compare("ogt" if self.is_float else "sgt", other)

    def __ge__(self, other: Operand) -> Reg:
        return self.compare("oge" if self.is_float else "sge", other)

    def eq(self, other: Operand) -> Reg:
        return self.compare("oeq" if self.is_float else "eq", other)

    def ne(self, other: Operand) -> Reg:
        return self.compare("une" if self.is_float else "ne", other)

    def is_nan(self) -> Reg:
        return self.compare("uno", 0)

    def is_not_finite(self) -> Reg:
        return abs(self).compare("ueq", float("inf"))

    def select(self, chosen: Operand, otherwise: Operand, unpredictable: bool = False) -> Reg:
        model = chosen if isinstance(chosen, Reg) else otherwise
        model = model if isinstance(model, Reg) else self.builder.constant(I64, 0)
        note = _UNPREDICTABLE * unpredictable
        return self.builder.compute(
            model.type, f"select {self}, {model._like(chosen)}, {model._like(otherwise)}{note}"
        )

    def offset(self, distance: Operand) -> Reg:
        """This address, moved by some bytes."""
        if isinstance(distance, int) and distance == 0:
            return self
        step = distance if isinstance(distance, Reg) else f"i64 {distance}"
        return self.builder.compute(PTR, f"getelementptr i8, {self}, {step}")

    def load(self, type_: str, offset: Operand = 0, align: int = 0) -> Reg:
        return self.builder.compute(
            type_, f"load {type_}, {self.offset(offset)}" + f", align {align}" * bool(align)
        )

    def store(self, value: Reg, offset: Operand = 0, align: int = 0) -> None:
        self.builder.write(f"store {value}, {self.offset(offset)}" + f", align {align}" * bool(align))


Operand = Reg | int | float


def least(first: Reg, second: Reg | int) -> Reg:
    return (first < second).select(first, second)


def most(first: Reg, second: Reg | int) -> Reg:
    return (first > second).select(first, second)


class Module:
    """Every address is an imported symbol, so the object code does not depend on this process."""

    def __init__(self, effort: int = 2, drafts: bool = False) -> None:
        #: 0: variables become registers, no more. 1: peepholes and good machine code. 2: the usual passes.
        #: 3: also packs straight-line code into vectors, which is slower to do and lengthens chains.
        self.effort = effort
        #: Whether a draft of a region may have a draft of this, because little time is spent in it.
        self.drafts = drafts
        #: What builds each shared module that this one calls. Each is built and linked once in a process.
        self.needs: list[Callable[[], Module]] = []
        self.refinements: list[Refinement] = []
        self.refinement_needs: list[Callable[[], Module]] = []
        #: Whether its polished code must heed `code_generator.SUPERSEDED`, as a draft always does.
        self.can_be_stopped = False
        #: Whether the pool's threads run it side by side.
        self.is_concurrent = False
        #: The functions that a shared module offers to those that need it.
        self.exports: list[str] = []
        self.functions: list[str] = []
        self.declarations: dict[str, str] = {}
        self.imports: dict[str, int] = {}
        #: The Python objects that the code refers to. They must outlive it.
        self.objects: list[Any] = []
        self._positions: dict[int, int] = {}
        #: The name of each kernel, by its text. These get good machine code even in a draft.
        self._kernels: dict[str, str] = {}

    def last_function_as_kernel(self) -> str:
        """Number the function just written as `kernel`, or drop it for an earlier twin. Gives the name."""
        return self._kernels.setdefault(self.functions.pop(), f"kernel.{len(self._kernels)}")

    def kernels(self) -> Module | None:
        """They are a module of their own, which LLVM need not optimise: they come vectorised."""
        module = Module(effort=1)
        module.declarations = self.declarations
        module.functions = [text.replace("@kernel(", f"@{name}(", 1) for text, name in self._kernels.items()]
        return module if module.functions else None

    def refined(self) -> Module | None:
        """The refinements, which come vectorised too."""
        module = Module(effort=1)
        module.declarations, module.functions = self.declarations, [part.text() for part in self.refinements]
        return module if module.functions else None

    @property
    def refines_drafts(self) -> bool:
        """Whether they are few enough, and gain enough, to be worth waiting for."""
        return (
            any(part.is_urgent for part in self.refinements)
            and sum(len(part._lines) for part in self.refinements) <= _MAX_LINES_REFINING_DRAFT
        )

    def define(
        self, name: str, result: str, parameters: Sequence[str], write: Callable[..., None], traits: str = ""
    ) -> None:
        """Add a function, whose body `write(builder, *arguments)` gives. Later ones may call it by name."""
        self.declarations[name] = ""
        b = Builder(self, name, result, parameters, traits)
        write(b, *b.arguments)
        b.end("ret void")
        b.close()

    def local(self, name: str, result: str, *parameters: str) -> Builder | None:
        """A builder for a function that only this module calls, the first time that it is asked for."""
        if name in self.declarations:
            return None
        self.declarations[name] = ""
        return Builder(self, name, f"internal {result}", parameters, "noinline")

    def position_of(self, thing: Any) -> int:
        if id(thing) not in self._positions:
            self._positions[id(thing)] = len(self.objects)
            self.objects.append(thing)
        return self._positions[id(thing)]

    def text(self, draft: bool = False) -> str:
        kernels = (f"declare void @{name}()" for name in self._kernels.values())
        refinements = (part.stand_in(draft and not self.refines_drafts) for part in self.refinements)
        return "\n".join([*self.declarations.values(), *kernels, *self.functions, *refinements, _METADATA])


class Builder:
    """One function. Merges go through stack variables, which LLVM turns into phi nodes."""

    def __init__(
        self, module: Module, name: str, result: str, parameters: Sequence[str], traits: str = ""
    ) -> None:
        self.module, self._needs = module, module.needs
        self.arguments = [Reg(self, type_, f"%a{n}") for n, type_ in enumerate(parameters)]
        self._header = f"define {result} @{name}({', '.join(map(str, self.arguments))}) nounwind {traits} {{"
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self.null = Reg(self, PTR, "null")
        #: False after a jump, until the next label.
        self.reachable = True

    def close(self) -> None:
        self.module.functions.append(self.text())

    def text(self) -> str:
        return "\n".join([self._header, *self._allocations, *self._lines, "}"])

    def write(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def compute(self, type_: str, instruction: str) -> Reg:
        self._count += 1
        self._lines.append(f"  %v{self._count} = {instruction}")
        return Reg(self, type_, f"%v{self._count}")

    def constant(self, type_: str, value: float) -> Reg:
        """A vector has the value in every lane."""
        if type_ == I64 and type(value) is int and -(2**63) <= value < 2**63:
            return Reg(self, I64, str(value))
        if type_ in (F32, F64):
            exact = ctypes.c_float(value).value if type_ == F32 else value
            return Reg(self, type_, "0x" + struct.pack(">d", exact).hex())
        if type_ == PTR:
            assert value == 0
            return self.null
        if type_[0] == "<":
            return Reg(self, type_, f"splat ({self.constant(type_[:-1].split()[-1], value)})")
        bits = int(type_[1:])
        return Reg(self, type_, str((int(value) + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)))

    def zero(self, type_: str) -> Reg:
        return Reg(self, type_, "zeroinitializer")

    def variable(self, type_: str, initial: Operand | None = None, count: int = 1) -> Reg:
        self._count += 1
        self._allocations.append(f"  %v{self._count} = alloca {type_}, i32 {count}")
        address = Reg(self, PTR, f"%v{self._count}")
        if initial is not None:
            address.store(initial if isinstance(initial, Reg) else self.constant(type_, initial))
        return address

    def variable_from_start(self, words: int, zeroed: int) -> Reg:
        """Stack words, of which the first few are zero when the function starts."""
        address = self.variable(I64, count=words)
        self._allocations.append(f"  store [{zeroed} x i64] zeroinitializer, {address}")
        return address

    def row_of(self, words: Sequence[Reg]) -> Reg:
        """Stack memory that holds these, a word apart."""
        row = self.variable(I64, count=len(words))
        for position, word in enumerate(words):
            row.store(word, position * WORD)
        return row

    def before_counting(self, ref: Reg) -> None:
        """The object's count of references is about to change."""

    def symbol(self, name: str, address: int) -> Reg:
        """The address of something in this process."""
        self.module.declarations[name] = f"@{name} = external global [0 x i8], align 1"
        self.module.imports[name] = address
        return Reg(self, PTR, f"@{name}")

    def object(self, thing: Any) -> Reg:
        return self.symbol(f"object.{self.module.position_of(thing)}", id(thing))

    def call(
        self, callee: str | Reg, result: str, *arguments: Reg, address: int = 0, traits: str = ""
    ) -> Reg:
        """Call a pointer, or a function by name: CPython's or libc's, unless given an address or traits."""
        if isinstance(callee, str) and callee not in self.module.declarations:
            types = ", ".join(argument.type for argument in arguments)
            self.module.declarations[callee] = f"declare {result} @{callee}({types}) nounwind {traits}"
            if address or not traits:
                found = address or ctypes.cast(getattr(ctypes.pythonapi, callee), ctypes.c_void_p).value
                self.module.imports[callee] = found or 0
        target = f"@{callee}" if isinstance(callee, str) else callee.name
        instruction = f"call {result} {target}({', '.join(map(str, arguments))})"
        if result != "void":
            return self.compute(result, instruction)
        self.write(instruction)
        return self.null

    def call_unlocked(self, pointer: Reg, result: str, *arguments: Reg) -> Reg:
        """Call C code that needs no GIL."""
        return Builder.call(self, pointer, result, *arguments)

    def call_shared(self, build: Callable[[], Module], name: str, result: str, *arguments: Reg) -> Reg:
        """Call an export of the module that `build` makes. That is not run until this module is linked."""
        if build not in self._needs:
            self._needs.append(build)
        return self.call(name, result, *arguments, traits="noinline")

    def shared_function(self, build: Callable[[], Module], name: str) -> Reg:
        """Such an export as a pointer."""
        if build not in self._needs:
            self._needs.append(build)
        self.module.declarations[name] = f"declare void @{name}()"
        return Reg(self, PTR, f"@{name}")

    def intrinsic(self, name: str, *arguments: Reg, result: str = "") -> Reg:
        suffix = {F32: "f32", F64: "f64"}.get(arguments[0].type, arguments[0].type)
        return self.call(
            f"llvm.{name}.{suffix}", result or arguments[0].type, *arguments, traits="willreturn"
        )

    def fill_bytes(self, target: Reg, byte: Reg, size: Reg) -> None:
        self.call(
            "llvm.memset.p0.i64", "void", target, byte, size, self.constant(BIT, 0), traits="willreturn"
        )

    def move_bytes(self, target: Reg, source: Reg, size: Reg) -> None:
        volatile = self.constant(BIT, 0)
        self.call("llvm.memmove.p0.p0.i64", "void", target, source, size, volatile, traits="willreturn")

    def overflowing(self, name: str, left: Reg, right: Reg) -> tuple[Reg, Reg]:
        """The wrapped result of `sadd`, `umul` or their kin, and whether it wrapped."""
        pair = self.intrinsic(f"{name}.with.overflow", left, right, result=f"{{{left.type}, i1}}")
        return self.compute(left.type, f"extractvalue {pair}, 0"), self.compute(
            BIT, f"extractvalue {pair}, 1"
        )

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def start(self, label: str) -> None:
        """Begin a block, falling into it if the last one is still open."""
        self.jump(label)
        self._lines.append(f"{label}:")
        self.reachable = True

    def end(self, instruction: str) -> None:
        if self.reachable:
            self.write(instruction)
        self.reachable = False

    def jump(self, label: str, as_written: bool = False) -> None:
        """`as_written` marks the back edge of a loop that LLVM is not to transform."""
        self.end(f"br label %{label}" + ", !llvm.loop !2" * as_written)

    def branch(
        self, condition: Reg, then: str, otherwise: str, rarely: bool = False, whole: bool = False
    ) -> None:
        """With `whole`, LLVM does not split it into a branch for each part of its condition."""
        notes = _RARELY * rarely + _UNPREDICTABLE * whole
        self.end(f"br {condition}, label %{then}, label %{otherwise}{notes}")

    def jump_if(self, condition: Reg, label: str, rarely: bool = False) -> None:
        onward = self.label()
        self.branch(condition, label, onward, rarely)
        self.start(onward)

    def switch(self, value: Reg, labels: Sequence[str]) -> None:
        cases = " ".join(f"{value.type} {n}, label %{label}" for n, label in enumerate(labels[:-1]))
        self.end(f"switch {value}, label %{labels[-1]} [{cases}]")

    @contextmanager
    def when(self, condition: Reg, rarely: bool = False) -> Iterator[None]:
        then, onward = self.label(), self.label()
        self.branch(condition, then, onward, rarely)
        self.start(then)
        yield
        self.start(onward)

    def mended(self, value: Reg, is_wrong: Reg, right: Callable[[], Reg]) -> Reg:
        """`value`, but in the rare case that it is wrong, what `right` computes."""
        result = self.variable(value.type, value)
        with self.when(is_wrong, rarely=True):
            result.store(right())
        return result.load(value.type)

    @contextmanager
    def repeat(self) -> Iterator[str]:
        """An endless loop. Gives the label that leaves it."""
        head, done = self.label(), self.label()
        self.start(head)
        yield done
        self.jump(head)
        self.start(done)

    @contextmanager
    def count(self, limit: Reg, step: int = 1) -> Iterator[Reg]:
        counter = self.variable(I64, 0)
        with self.repeat() as done:
            index = counter.load(I64)
            self.jump_if(index >= limit, done)
            yield index
            counter.store(index + step)


class Refinement(Builder):
    """A function that only speeds things up, so a draft may have its `stub` instead."""

    def __init__(self, module: Module, name: str, result: str, parameters: Sequence[str], stub: str) -> None:
        super().__init__(module, name, result, parameters)
        self._needs, self._stub, self.is_urgent = module.refinement_needs, stub, True
        module.declarations[name] = ""

    def close(self) -> None:
        self.module.refinements.append(self)

    def stand_in(self, is_stub: bool) -> str:
        """What its callers' module has."""
        return (
            f"{self._header}\n  {self._stub}\n}}"
            if is_stub
            else self._header.replace("define", "declare")[:-1]
        )
