"""The object that stands for a value in the run. It does each operation on the real value, and records it."""

from __future__ import annotations

import copy
import dis
import enum
import math
import operator
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .recording import Marked, Recording
from .spelling import drained, is_a, is_sequence, leaves, real, rebuilt, spell, subscript, tracers_in
from .steps import Step


class Source(enum.IntEnum):
    """What a value depends on. Only a decision by the data gets a warning."""

    SHAPES = 0
    DATA = 1
    DATA_AND_ITS_SIZE = 2

    @property
    def of_size(self) -> Source:
        """What the value's size depends on."""
        return Source(max(self - 1, 0))


NUMBERS = (bool, int, float, complex, np.number, np.bool)
STREAMS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
#: These are never traced: a guard checks that they stay as they were.
SETTLED = (type(None), str, bytes, type, np.dtype, range, enum.Enum, type(...))

_OF_SHAPES = (len, np.shape, np.size, np.ndim, np.isscalar, np.iterable, np.iscomplexobj, np.isrealobj)
_SIZED_BY_DATA = ("nonzero", "flatnonzero", "argwhere", "unique", "compress", "extract", "trim_zeros")
_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "matmul": "@",
    "and": "&",
    "or": "|",
    "xor": "^",
    "lshift": "<<",
    "rshift": ">>",
}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "gt": ">", "ge": ">="}


def _memory(thing: Any) -> Any:
    """The object that owns an array's elements, or None for anything else."""
    if not is_a(thing, np.ndarray | np.flatiter):
        return None
    while getattr(thing, "base", None) is not None:
        thing = thing.base
    return thing


def _is_mirrored(recording: Recording, thing: Any) -> bool:
    return id(type(thing)) in recording.originals and not is_a(thing, tuple)


def _is_in_operator() -> bool:
    """Whether it was an operator that led the caller's caller there, through C."""
    frame = sys._getframe(2)
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] == "BINARY_OP"


def _joint_source(operands: list[Tracer]) -> Source:
    return max((x._origin() for x in operands), default=Source.SHAPES)


def _attempt(recording: Recording, code: str, operands: list[Tracer], perform: Callable[[], Any]) -> Any:
    try:
        return perform()
    except Exception as error:
        # If the run goes on, it has caught this.
        if code and error is not recording.refusal:
            by_data = not isinstance(error, TypeError) and any(x._origin() for x in operands)
            recording.guard(code, "branch", by_data=by_data, raises=recording.reference(type(error)))
        raise


def _result(
    recording: Recording, step: Step, found: Any, operands: list[Tracer], source: Source | None = None
) -> Any:
    """Adds the step, and gives what the user's code gets for its result."""
    mark = recording.trace.new_mark()
    if source is None:
        source = _joint_source(operands)
    memories = {id(memory) for part in leaves(found) if (memory := _memory(part)) is not None}
    if viewed := [x for x in operands if id(_memory(x._value)) in memories]:
        recording.trace.owners[mark] = tuple(dict.fromkeys(owner for x in viewed for owner in x._owners()))
    recording.written.update(owner for x in operands if x._mark in step.writes for owner in x._owners())
    recording.add(replace(step, result=mark))
    if is_sequence(found):
        if type(found) in (list, tuple):
            length = f"{recording.reference(len)}({mark})"
            recording.assume(f"{length} != {len(found)}", "length", by_data=source > Source.DATA)
        parts = (Step(f"{mark}[{n}]", is_optional=True) for n in range(len(found)))
        return rebuilt(type(found), [_result(recording, *x, operands, source) for x in zip(parts, found)])  # noqa: B905
    if type(found) is bool and bool in recording.identities:
        return bool(Tracer(recording, found, mark, source))
    if object in recording.identities and is_a(found, np.ndarray):
        for same in (x for x in operands if x._value is found):
            if not step.gives_written:
                recording.guard(f"{mark} is not {same._mark}", "type")
            return same
    if is_a(found, SETTLED):
        if found is not None:
            by_data = is_a(found, str | bytes) and bool(source)
            recording.guard(f"{mark} != {spell(recording, found)}", "value", by_data=by_data)
        return found
    return Tracer(recording, found, mark, min(source, Source.DATA) if is_a(found, NUMBERS) else source)


def _apply(recording: Recording, function: Callable[..., Any], form: str, *given: Any) -> Any:
    """For an operator that changes nothing."""
    perform = partial(function, *real(recording, given))
    if not recording.is_open:
        return perform()
    code, operands = form.format(*(spell(recording, x) for x in given)), tracers_in(recording, given)
    return _result(recording, Step(code), _attempt(recording, code, operands, perform), operands)


def call(recording: Recording, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Of a library's function, or of a tracer."""
    callee = function if type(function) is Tracer else None
    return _call(recording, real(recording, function), callee, "", arguments, keywords)


def _call(
    recording: Recording, function: Any, holder: Tracer | None, method: str, arguments: Any, keywords: Any
) -> Any:
    arguments = drained(arguments)
    if (is_ufunc := type(function) is np.ufunc) and len(arguments) == function.nin + 1 == function.nargs:
        keywords = {**keywords, "out": arguments.pop()}
    perform = partial(function, *real(recording, arguments), **real(recording, keywords))
    if not recording.is_open:
        return perform()

    def spelt(keywords: dict[str, Any]) -> str:
        head = spell(recording, holder) + method if holder is not None else recording.reference(function)
        named = (f"{key}={spell(recording, x)}" for key, x in keywords.items())
        return f"{head}({', '.join([*(spell(recording, x) for x in arguments), *named])})"

    if any(type(x) is np.ndarray for x in leaves(keywords.get("out"))):
        recording.refuse("it stores data in an array that was made by code which the trace cannot see")
    operands, code = tracers_in(recording, [holder, arguments, keywords]), spelt(keywords)
    arrays = [x for x in operands if is_a(x._value, np.ndarray)]
    before = [] if is_ufunc else [(x, x._value.tobytes()) for x in arrays if x._value.flags.writeable]
    found = _attempt(recording, code, operands, perform)
    if found is None and arguments and type(arguments[0]) is list:
        recording.refuse("it has a library change a list; use an array")
    # Comparing comes last, since the example may already hold what is written.
    written = tracers_in(recording, keywords.get("out")) or [x for x in arrays[1:] if x._value is found][-1:]
    if not written and (
        found is None or (function is np.nan_to_num and arrays and arrays[0]._value is found)
    ):
        written = arrays[:1]
    written = written or [x for x, old in before if x._value.tobytes() != old]
    gives_written = bool(written) and written[0]._value is found
    step = Step(code, writes=tuple(x._mark for x in written), gives_written=gives_written)
    if is_ufunc and function.nout == len(written) == 1 and keywords.keys() == {"out"}:
        step = _with_fresh(step, spelt({}), written[0], arguments)
    return _result(recording, step, found, operands, _source_of(function, arguments, operands))


def is_random(function: Any) -> bool:
    home = getattr(function, "__module__", None) or ""
    return is_a(getattr(function, "__self__", None), STREAMS) or "random" in home.split(".")


def _source_of(function: Any, arguments: list[Any], operands: list[Tracer]) -> Source:
    source = _joint_source(operands)
    if any(function is known for known in _OF_SHAPES):
        return source.of_size
    name = getattr(function, "__name__", "")
    if source and (name in _SIZED_BY_DATA or (function is np.where and len(arguments) == 1)):
        return Source.DATA_AND_ITS_SIZE
    return max(source, Source.DATA) if is_random(function) else source


def _with_fresh(step: Step, code: str, target: Tracer, inputs: list[Any]) -> Step:
    """For a ufunc's or an operator's write of all of `target`."""
    arrays = [x for x in real(target._recording, inputs) if is_a(x, np.ndarray)]
    is_alike = any(x is target._value for x in arrays) and all(x.flags.c_contiguous for x in arrays)
    if not is_alike or not target._value.ndim:
        return replace(step, fresh=code)
    # A Python number takes the array's dtype.
    keeps_dtype = bool(step.symbol) and type(inputs[1]) in (bool, int, float, complex)
    code = code if keeps_dtype else f"({code}).astype({target._mark}.dtype)"
    return replace(step, fresh=code, replaces=True)


class Tracer(Marked):
    """Once its recording is closed it acts as its value, in case the user's code has kept it."""

    __slots__ = ("_source",)
    _source: Source

    def __init__(self, recording: Recording, value: Any, mark: str, source: Source) -> None:
        assign = partial(object.__setattr__, self)
        assign("_recording", recording)
        assign("_value", value)
        assign("_mark", mark)
        assign("_source", source)

    def _owners(self) -> tuple[str, ...]:
        return self._recording.trace.owners.get(self._mark, (self._mark,))

    def _origin(self) -> Source:
        is_written = not self._recording.written.isdisjoint(self._owners())
        return max(self._source, Source.DATA) if is_written else self._source

    def _assume(self, failure: str, what: str, by_data: Any = False) -> None:
        if self._recording.is_open:
            self._recording.assume(failure, what, by_data=bool(by_data))

    def _assume_class(self) -> Any:
        cls, recording = type(self._value), self._recording
        if recording.is_open:
            test = f"{recording.reference(isinstance)}({self._mark}, {recording.reference(cls)})"
            self._assume(f"not {test}", "type")
        return cls

    __class__ = property(_assume_class)

    def _settled(self, what: str) -> Any:
        if self._recording.is_open:
            plain = int(self._value) if is_a(self._value, np.integer) else self._value
            self._assume(f"{self._mark} != {spell(self._recording, plain)}", what, self._origin())
        return self._value

    def __getattr__(self, name: str) -> Any:
        recording, value = self._recording, self._value
        if name.startswith("__") and name != "__name__":
            raise AttributeError(name)  # NumPy would take the data by `__array_interface__`.
        if not hasattr(value, name):
            self._assume_class()
        found, code = getattr(value, name), f"{self._mark}.{name}"
        if not recording.is_open:
            return found
        if callable(found) and getattr(found, "__self__", None) is value:
            return lambda *arguments, **keywords: _call(
                recording, found, self, f".{name}", arguments, keywords
            )
        if not is_a(value, np.ndarray | np.generic) or name not in ("shape", "size", "ndim", "dtype"):
            return _result(recording, Step(code), found, [self])
        if name == "dtype":
            scalar = found.type if found == np.dtype(found.type) else found
            self._assume(f"{code} != {recording.reference(scalar)}", "dtype")
            return found
        part = partial(_result, recording, operands=[], source=self._source.of_size)
        if name == "size":
            return part(Step(code, is_optional=True), found)
        self._assume(f"{self._mark}.ndim != {value.ndim}", "number of dimensions")
        if name == "ndim":
            return found
        return tuple(part(Step(f"{code}[{n}]", is_optional=True), size) for n, size in enumerate(found))

    def __getitem__(self, key: Any) -> Any:
        recording, real_key = self._recording, real(self._recording, key)
        if not recording.is_open:
            return self._value[real_key]
        code, operands = f"{self._mark}[{subscript(recording, key)}]", tracers_in(recording, [self, key])
        found = _attempt(recording, code, operands, lambda: self._value[real_key])
        is_masked = any(
            is_a(x._value, np.ndarray) and x._value.dtype == bool and x._origin() for x in operands[1:]
        )
        return _result(
            recording, Step(code), found, operands, Source.DATA_AND_ITS_SIZE if is_masked else None
        )

    def _store(self, store: Callable[..., Any], key: Any, value: Any, target: Callable[[], str]) -> None:
        recording = self._recording
        perform = partial(store, self._value, *real(recording, [key, value]))
        if not recording.is_open:
            perform()
            return
        writes = (self._mark,) * (_memory(self._value) is not None)
        step = Step(spell(recording, value), target=target(), writes=writes)
        _attempt(recording, f"{step.target} = {step.value}", [self], perform)
        recording.written.update(self._owners())
        recording.add(step)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._store(operator.setitem, key, value, lambda: f"{self._mark}[{subscript(self._recording, key)}]")

    def __setattr__(self, name: str, value: Any) -> None:
        if self._recording.is_open and name not in ("real", "imag", "flat"):
            self._recording.refuse(f"it assigns the attribute {name} of a {type(self._value).__name__}")
        self._store(setattr, name, value, lambda: f"{self._mark}.{name}")

    def _update(self, other: Any, name: str) -> Any:
        recording, symbol = self._recording, _SYMBOLS[name]
        if _is_mirrored(recording, other):
            return NotImplemented
        perform = partial(function := getattr(operator, f"__i{name}__"), self._value, real(recording, other))
        if not recording.is_open:
            return perform()
        step, operands = Step(spell(recording, other), target=self._mark, symbol=symbol), [self]
        operands += tracers_in(recording, other)
        code = f"{step.target} {symbol} {step.value}"
        found = _attempt(
            recording, f"{recording.reference(function)}({self._mark}, {step.value})", operands, perform
        )
        if is_a(found, np.ndarray) and found is self._value:
            step = _with_fresh(
                replace(step, writes=(self._mark,), gives_written=True), code, self, [self, other]
            )
            operands = [self, *(x for x in operands if _memory(x._value) is not _memory(found))]
        return _result(recording, step, found, operands)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return call(self._recording, self, *arguments, **keywords)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **keywords: Any) -> Any:
        if ufunc is np.power and not keywords and _is_in_operator():  # The operator rounds in its own way.
            return _apply(self._recording, operator.pow, "{} ** {}", *inputs)
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return call(self._recording, function, *inputs, **keywords)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        return call(self._recording, function, *arguments, **keywords)

    def _escape(self, kind: str) -> Any:
        if self._recording.is_open:
            self._recording.refuse(f"code that the trace cannot see takes its data as {kind}")
        return self._value

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        value = self._settled("size") if type(self._value) is int else self._escape("an array")
        return np.array(value, dtype, copy=copy)

    def __float__(self) -> float:
        if _is_in_operator():  # It is `"%f" % self`.
            return float(self._as_text())
        return float(
            self._settled("count") if is_a(self._value, int | np.integer) else self._escape("a float")
        )

    def __complex__(self) -> complex:
        return complex(self._escape("a complex number"))

    def __int__(self) -> int:
        return int(self._as_text()) if _is_in_operator() else operator.index(call(self._recording, int, self))

    def __index__(self) -> int:
        found = operator.index(self._value)
        if is_a(self._value, np.ndarray):
            return operator.index(self[()])
        self._settled("count or index")
        return found

    def __hash__(self) -> int:
        found = hash(self._value)
        if is_a(self._value, NUMBERS):
            self._settled("key")
        return found

    def __bool__(self) -> bool:
        found = bool(self._value)
        if self._recording.is_open:
            guard = self._recording.assume if is_a(self._value, NUMBERS) else self._recording.guard
            guard(f"not {self._mark}" if found else self._mark, "branch", by_data=bool(self._origin()))
        return found

    def __len__(self) -> int:
        if not hasattr(self._value, "__len__"):
            self._assume_class()
        found = len(self._value)
        self._assume(
            f"{self._recording.reference(len)}({self._mark}) != {found}", "length", self._source.of_size
        )
        return found

    def __iter__(self) -> Iterator[Any]:
        if is_a(self._value, np.ndarray | np.flatiter):
            return map(self.__getitem__, range(len(self)))
        if not np.iterable(self._value):
            self._assume_class()
            return iter(self._value)
        return iter(call(self._recording, list, self))

    def __contains__(self, item: Any) -> bool:
        return bool(_apply(self._recording, lambda x, whole: x in whole, "{} in {}", item, self))

    def __copy__(self, _: Any = None) -> Any:
        if is_a(self._value, NUMBERS):
            return self
        return self.copy("K") if is_a(self._value, np.ndarray) else call(self._recording, copy.deepcopy, self)

    __deepcopy__ = __copy__

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([self._escape("a pickle")], 0)

    def _as_text(self) -> Any:
        self._recording.has_text = True
        return self._value

    def __repr__(self) -> str:
        return repr(self._as_text())

    def __str__(self) -> str:
        return str(self._as_text())

    def __format__(self, specification: str) -> str:
        return format(self._as_text(), specification)


def _operator(name: str, form: str, is_reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")

    def method(self: Tracer, *others: Any) -> Any:
        if others and _is_mirrored(self._recording, others[0]) and not is_reflected:
            return NotImplemented  # The user's class answers.
        return _apply(
            self._recording, function, form, *([*others, self] if is_reflected else [self, *others])
        )

    return method


def _define_methods() -> None:
    methods: dict[str, Callable[..., Any]] = {}
    for name, symbol in (_SYMBOLS | _COMPARISONS).items():
        methods[name] = _operator(name, f"{{}} {symbol} {{}}")
    for name, symbol in _SYMBOLS.items():
        methods[f"r{name}"] = _operator(name, f"{{}} {symbol} {{}}", is_reflected=True)
        methods[f"i{name}"] = lambda self, other, name=name: self._update(other, name)
    for name, symbol in {"neg": "-", "pos": "+", "invert": "~"}.items():
        methods[name] = _operator(name, symbol + "{}")
    for function in (abs, round, divmod, math.floor, math.ceil, math.trunc):
        methods[function.__name__] = lambda self, *more, f=function: call(self._recording, f, self, *more)
    methods["rdivmod"] = lambda self, other: call(self._recording, divmod, other, self)
    for name, method in methods.items():
        setattr(Tracer, f"__{name}__", method)


_define_methods()
