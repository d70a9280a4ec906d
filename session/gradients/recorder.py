"""Performs arithmetic, indexing and stores on numbers and arrays, and notes them on the tapes."""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ...compiler.gradients import rules
from ...compiler.gradients.parts import is_parameter
from ...compiler.ir.graph import VARIES
from ...compiler.ops import signatures
from ...compiler.ops.derivatives import FLAT, Argument, Derivative, NoRule
from . import backward, memory, opaque, sources
from .tape import RECORDING, Tape, recording, tapes_with

NUMERIC = frozenset({bool, int, float, complex, np.ndarray, *np.sctypeDict.values()})
_OPTIONS = (*opaque.INERT, str, type, np.random.Generator, np.random.RandomState)
_NAMES = re.compile(r"(?<![.\w'])(?:out|x\d+)\b")
_G = "g"
_terms = itertools.count(1)


def is_plain(thing: Any) -> bool:
    """Whether NumPy can take it without running any code that a tape would miss."""
    if type(thing) in NUMERIC:
        return type(thing) is not np.ndarray or thing.dtype.kind != "O"
    if isinstance(thing, list | tuple):
        return all(map(is_plain, thing))
    return isinstance(thing, _OPTIONS)


def no_rule_for(*operands: Any) -> str:
    """The reason to give, which names the first of them that is not plain."""
    odd = next((x for x in operands if not is_plain(x)), operands[0])
    return f"has no derivative for a {type(odd).__name__}"


def leaves_of(thing: Any, index: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(thing, list | tuple):
        for position, item in enumerate(thing):
            yield from leaves_of(item, (*index, position))
    else:
        yield index, thing


def affected(operands: Sequence[Any]) -> list[Tape]:
    if any(isinstance(operand, list | tuple) for operand in operands):
        operands = [leaf for _, leaf in leaves_of(list(operands))]
    return tapes_with(operands)


def _can_follow(tape: Tape, name: str, result: Any, operands: Sequence[Any]) -> bool:
    """Whether a real result came from real operands. If not, the result is distrusted."""
    error = next(filter(None, map(tape.loss_of, operands)), None) if tape.lost else None
    if error is None and is_parameter(result):
        return True
    if error is not None or not isinstance(result, opaque.INERT):
        what = "complex" if np.iscomplexobj(result) else "not real"
        error = error or tape.blame(name, f"has no derivative where its result is {what}")
        for _, leaf in leaves_of(result):
            opaque.distrust(tape, leaf, error)
    return False


def kept(tape: Tape, thing: Any) -> Any:
    """What the backward sweep will read in its place. The tapes outside this one follow that too."""
    if isinstance(thing, list | tuple):
        return (list if isinstance(thing, list) else tuple)(kept(tape, item) for item in thing)
    if type(thing) is not np.ndarray and type(thing) is not float:
        return thing
    outer = RECORDING.tapes[: RECORDING.tapes.index(tape)]
    if not any(other.has(thing) for other in outer):
        return np.float64(thing) if type(thing) is float else tape.snapshot(thing)
    copy = np.float64(thing) if type(thing) is float else np.copy(thing)
    with recording(outer):
        record(rules.rule_for("numpy.copy"), copy, [thing])  # type: ignore[arg-type]
    return copy


def is_same(copy: Any, thing: Any) -> bool:
    """Whether an array still has the bits of its copy."""
    return type(thing) is not np.ndarray or copy.tobytes() == thing.tobytes()


def _is_literal(thing: Any) -> bool:
    if isinstance(thing, list | tuple):
        return all(map(_is_literal, thing))
    return (
        thing is None
        or isinstance(thing, int | str | np.integer)
        or (type(thing) is float and math.isinf(thing))
    )


def _described(thing: Any, values: dict[str, Any], as_list: bool = False) -> Any:
    if as_list and isinstance(thing, list | tuple) and not _is_literal(thing):
        return [_described(item, values) for item in thing]
    name = f"x{len(values)}"
    values[name] = thing
    constant = int(thing) if isinstance(thing, np.integer) else thing if _is_literal(thing) else VARIES
    return Argument(name, thing.shape if type(thing) is np.ndarray else (), constant)


@lru_cache(maxsize=4096)
def _compiled(term: str) -> tuple[Callable[..., Any], list[str]]:
    names, namespace = list(dict.fromkeys(_NAMES.findall(term))), dict[str, Any](rules.RULE_GLOBALS)
    namespace["__name__"] = __name__
    text = f"def term({', '.join([_G, *names])}):\n    return {term}\n"
    sources.compile_source(text, f"<derivative {next(_terms) % 8192}>", namespace)
    return namespace["term"], names


def record(derivative: Derivative, result: Any, operands: Sequence[Any]) -> None:
    """For a result that has been computed already. Lists that stand for arrays have been assembled."""
    if not (tapes := affected(operands)):
        return
    first = operands[0]
    if result is first or (
        type(result) is type(first) is np.ndarray
        and result.base is not None
        and memory.root_of(result) is memory.root_of(first)
        and result.dtype == first.dtype
    ):
        return
    values, shape = {"out": result}, np.shape(result) if is_parameter(result) else ()
    given = [
        _described(operand, values, not n and not derivative.arrays) for n, operand in enumerate(operands)
    ]
    leaves = [leaf for _, leaf in leaves_of(list(operands))]
    for tape in tapes:
        if not _can_follow(tape, derivative.name, result, leaves):
            continue
        try:
            written = rules.terms_of(derivative, Argument(_G, shape), Argument("out", shape), given)
            tape.add(backward.by_rule, result, _bound(tape, written, operands, values))
        except NoRule as reason:
            opaque.distrust(tape, result, tape.blame(derivative.name, f"has no derivative {reason}"))


def _bound(tape: Tape, written: list[Any], operands: Sequence[Any], values: dict[str, Any]) -> list[Any]:
    terms, saved = [], dict[str, Any]()
    for position, (term, operand) in enumerate(zip(written, operands, strict=True)):
        for text, part in zip(term, operand, strict=True) if isinstance(term, list) else [(term, operand)]:
            if text == FLAT or not any(tape.has(leaf) for _, leaf in leaves_of(part)):
                continue
            if text is None or isinstance(part, list | tuple):
                raise NoRule(f"by its argument {position + 1}")
            function, names = _compiled(text)
            saved |= {name: kept(tape, values[name]) for name in names if name not in saved}
            terms.append((part, function, [saved[name] for name in names]))
    return terms


def assemble(items: Any) -> Any:
    """The array that a list stands for."""
    array, leaves = np.array(items), list(leaves_of(items))
    for tape in RECORDING.tapes:
        held = [(index, leaf) for index, leaf in leaves if tape.has(leaf)]
        if held and _can_follow(tape, "numpy.array", array, [leaf for _, leaf in held]):
            tape.add(backward.by_assembling, array, held)
    return array


def _as_array(thing: Any) -> Any:
    return assemble(thing) if isinstance(thing, list | tuple) else thing


def apply(
    derivative: Derivative, callee: Any, receiver: tuple[Any, ...], /, *arguments: Any, **keywords: Any
) -> Any:
    """Call a library function that has a rule."""
    operands = [*receiver, *arguments, *keywords.values()]
    is_drawing = bool(receiver) and derivative.name.startswith("random.")
    if not all(map(is_plain, operands[is_drawing:])) and not derivative.name.endswith("__deepcopy__"):
        if derivative.write is None and "out" not in keywords:
            return callee(*arguments, **keywords)
        return opaque.call(derivative.name, no_rule_for(*operands), callee, *arguments, **keywords)
    if not affected(operands):
        return callee(*arguments, **keywords)
    if type(callee) is np.ufunc and len(arguments) == callee.nin + 1:
        *given, keywords["out"] = arguments
        arguments = tuple(given)
    if (target := keywords.get("out")) is not None and "where" not in keywords:
        target, _ = target[0] if type(target) is tuple else target, keywords.pop("out")
        return update(target, apply(derivative, callee, receiver, *arguments, **keywords))
    if derivative.write is None and target is None:
        return callee(*arguments, **keywords)
    named = {key: x for key, x in keywords.items() if not rules.is_immaterial(callee, key, x)}
    arranged = rules.arrange(derivative, [*receiver, *arguments, *named.values()], tuple(named))
    if arranged is None or target is not None:
        return opaque.call(
            derivative.name, "has no derivative with these arguments", callee, *arguments, **keywords
        )
    arranged = [x.key if isinstance(x, signatures.Default) else x for x in arranged]
    result = callee(*arguments, **keywords)
    if any(result is x for x in arranged[1:]) and type(result) is np.ndarray:
        tape = affected(operands)[0]
        tape.refusal = tape.blame(derivative.name, "has a derivative only if out is given by keyword")
    arranged = [_as_array(x) if n < derivative.arrays else x for n, x in enumerate(arranged)]
    if not derivative.arrays and isinstance(arranged[0], list | tuple) and not _is_literal(arranged[0]):
        arranged[0] = list(map(_as_array, arranged[0]))
    elif derivative.name in rules.JOINING:
        arranged[0] = list(map(_as_array, rows(arranged[0])))
    record(derivative, result, arranged)
    return result


def rows(array: Any) -> Iterator[Any]:
    return map(partial(item, array), range(len(array)))


def _may_repeat(index: Any) -> bool:
    parts = index if type(index) is tuple else (index,)
    return any(
        isinstance(x, list | tuple | range) or (isinstance(x, np.ndarray) and x.dtype != bool) for x in parts
    )


def item(array: Any, index: Any) -> Any:
    """`array[index]`, for an array or one of NumPy's scalars."""
    if type(array) is not np.ndarray:
        array = apply(rules.rule_for("numpy.array"), np.array, (), array)  # type: ignore[arg-type]
    result = array[index]
    if type(result) is not np.ndarray or memory.root_of(result) is not memory.root_of(array):
        for tape in RECORDING.tapes:
            if tape.has(array) and _can_follow(tape, "py.getitem", result, [array]):
                tape.add(backward.by_reading, result, array, kept(tape, index), _may_repeat(index))
    return result


def _stores_into(array: Any, value: Any, name: str) -> list[Tape]:
    """The tapes that can follow a store."""
    following = []
    for tape in affected([array, value]):
        if array.dtype.kind in "iu":
            reason = "cuts a float to an integer, which has no derivative; make the array with dtype=float"
            tape.refuse(name, reason)
        elif array.dtype.kind == "f" and (memory.overlaps_itself(array) or not memory.is_on_grid(array)):
            tape.refuse(name, "has no derivative for so unusual a view")
        elif _can_follow(tape, name, array, [array, value]):
            tape.note_store(array)
            following.append(tape)
    return following


def store(array: Any, index: Any, value: Any) -> None:
    value = assemble(value) if isinstance(value, list | tuple) and affected([value]) else value
    entries = [(tape, kept(tape, index), tape.has(value)) for tape in affected([array, value])]
    array[index] = value
    following = _stores_into(array, value, "py.setitem") if entries else []
    for tape, where, is_held in entries:
        if tape in following:
            tape.add(backward.by_storing, array, where, _may_repeat(where), value if is_held else None)


def scatter(array: Any, index: Any, value: Any) -> None:
    """`np.add.at`"""
    if type(array) is not np.ndarray or not is_plain([array, value]):
        return opaque.call(
            "numpy.add.at", "has no derivative for these operands", np.add.at, array, index, value
        )
    np.add.at(array, index, value := _as_array(value))
    for tape in _stores_into(array, value, "numpy.add.at"):
        if tape.has(value):
            tape.add(backward.by_scattering, array, kept(tape, index), value)
    return None


def update(array: Any, value: Any) -> Any:
    """Store the result of an in-place operation, with NumPy's complaints about its type and shape."""
    if type(array) is not np.ndarray:
        raise TypeError("return arrays must be of ArrayType")
    if not np.can_cast(np.result_type(value), array.dtype, "same_kind") or np.ndim(value) > array.ndim:
        operator.iadd(array.copy(), value)
    store(array, ..., value)
    return array
