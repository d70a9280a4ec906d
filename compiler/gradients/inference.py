"""The kinds of results. NumPy itself is asked, on examples, wherever a shape does not depend on the data."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..ir.types import Shape
from .abstract import Abstract, Const, Items, is_none
from .flat import STREAMS, Kind, Unsupported, Var, join, join_all

#: What an unknown extent or integer is tried as. Both divide in many ways.
_GUESSES = (12, 24)
_MAX_COMBINATIONS = 64
_WIDENED = ("float32", "float64", "int64")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: An extent of these results that is the same for two guesses is the same for all.
_REGULAR = _words(
    """sum mean prod max min amax amin var std any all argmax argmin norm cumsum cumprod matmul dot zeros ones
    empty full zeros_like ones_like empty_like full_like copy array asarray astype transpose swapaxes reshape
    expand_dims concatenate stack vstack hstack roll flip outer solve inv take random normal uniform
    standard_normal rand randn"""
)
#: The length of these depends on the values.
_RAGGED = _words("arange bincount nonzero flatnonzero argwhere where")
#: These may be given integers that only the running program knows, where others take only constants.
_TAKE_INTEGERS = _words(
    """zeros ones empty full full_like arange linspace reshape roll eye identity take_along_axis item
    last_stores"""
)
_QUIET: Any = ("ignore", None, Warning, None, 0)


@contextmanager
def quietly() -> Iterator[None]:
    filters: Any = warnings.filters
    filters[:0] = [_QUIET]  # A signal could come after a call, before the `try`.
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        filters.remove(_QUIET)


def is_draw(name: str) -> bool:
    return "random" in name.lower()


def kind_of(value: Abstract) -> Kind | None:
    if isinstance(value, Const):
        return Kind(frozenset({type(value.value)}))
    return value.kind if isinstance(value, Var) else None


def variables_in(value: Abstract) -> Iterator[Var]:
    if isinstance(value, Var):
        yield value
    elif isinstance(value, Items):
        for item in value.items:
            yield from variables_in(item)


def _example(kind: Kind, cls: Any, guess: int, is_tiny: bool = False) -> Any:
    if cls is np.ndarray:
        shape = [1 if is_tiny else guess if extent is None else extent for extent in kind.shape]
        array = np.full(shape, 0.5 if kind.dtype.kind in "fc" else is_tiny, kind.dtype)
        # Linear algebra wants matrices that it can invert.
        return (
            array + np.eye(shape[-1], dtype=kind.dtype)
            if kind.is_inexact and shape[-2:-1] == shape[-1:] != []
            else array
        )
    if cls in STREAMS:
        return np.random.default_rng(0) if cls is np.random.Generator else cls(0)
    if not kind.is_number:
        raise Unsupported(f"it computes with a {cls.__name__}")
    return cls(guess / 2 if np.dtype(cls).kind in "fc" else guess)


def _spelled(value: Abstract, examples: dict[Var, Any]) -> Any:
    if isinstance(value, Items):
        items = [_spelled(item, examples) for item in value.items]
        return slice(*items) if value.cls is slice else items if value.cls is list else tuple(items)
    if not isinstance(value, Const | Var):
        raise Unsupported("it hands an object to a library")
    return examples[value] if isinstance(value, Var) else value.value


def literal(value: Abstract) -> Any:
    """The object that a value with no variables in it stands for."""
    return _spelled(value, {})


def _tried(
    call: Callable[..., Any], operands: Sequence[Abstract], guess: int, is_tiny: bool = False
) -> Kind | None:
    variables = list(dict.fromkeys(var for operand in operands for var in variables_in(operand)))
    choices = itertools.product(*(sorted(var.kind.classes, key=str) for var in variables))
    if len(combinations := list(itertools.islice(choices, _MAX_COMBINATIONS + 1))) > _MAX_COMBINATIONS:
        combinations = [tuple(sorted(var.kind.classes, key=str)[n] for var in variables) for n in (0, -1)]
    kinds: list[Any] = []
    for classes in combinations:
        examples = {
            var: _example(var.kind, cls, guess, is_tiny) for var, cls in zip(variables, classes, strict=True)
        }
        given = [_spelled(operand, examples) for operand in operands]
        try:
            with quietly():
                kinds.append(Kind.of(call(*given)))
        except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError):
            continue
    joined = join_all(kinds)
    if joined is not None or not kinds:
        return joined
    # A variable that starts as the integer 0 makes an array of integers in its first round at most.
    if all(kind.is_array and kind.shape == kinds[0].shape and str(kind.dtype) in _WIDENED for kind in kinds):
        return replace(kinds[0], dtype=np.result_type(*(kind.dtype for kind in kinds)))
    return None


def broadcast(shapes: Sequence[Shape]) -> Shape:
    result: list[int | None] = []
    for extents in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        if len(known := set(extents) - {1, None}) > 1:
            raise Unsupported("shapes do not fit")
        result.append(known.pop() if known else None if None in extents else 1)
    return tuple(result[::-1])


def elementwise(call: Callable[..., Any], operands: Sequence[Abstract]) -> Kind:
    if (kind := _tried(call, operands, 1, is_tiny=True) or _tried(call, operands, 3, is_tiny=True)) is None:
        raise Unsupported("an operation fails on its operands' types")
    shapes = [operand.kind.shape for operand in operands if isinstance(operand, Var)]
    return replace(kind, shape=broadcast(shapes)) if kind.is_array else kind


def general(
    name: str, call: Callable[..., Any], operands: Sequence[Abstract], options: Sequence[Abstract]
) -> Kind:
    """`options` are those of the operands whose values may decide the result's shape."""
    word, chosen = name.rpartition(".")[2], [var for option in options for var in variables_in(option)]
    if chosen and word not in _TAKE_INTEGERS and not is_draw(name):
        raise Unsupported(f"{name} has an option that varies")
    shapes = [var.kind.shape for operand in operands for var in variables_in(operand)]
    is_known = not any(None in shape for shape in shapes) and not any(var.kind.is_whole for var in chosen)
    # An array of integers may be a shape, and its example says nothing of that.
    is_shaped_by_data = word not in ("take_along_axis", "last_stores") and any(
        var.kind.shape and not var.kind.is_inexact for var in chosen
    )
    if (word in _RAGGED and shapes) or is_shaped_by_data:
        return _without_extents(_tried(call, operands, _GUESSES[0]), name)
    kind = _tried(call, operands, _GUESSES[0] if word != "item" else 0)
    if kind is not None and (is_known or word == "item"):
        return kind
    if word == "squeeze":
        raise Unsupported("it squeezes an array of unknown shape")
    if kind is not None and word in _REGULAR and (other := _tried(call, operands, _GUESSES[1])):
        return join(kind, other) or _without_extents(None, name)
    extents = (
        {extent for shape in shapes for extent in shape if extent} - set(_GUESSES) if not is_known else ()
    )
    return _without_extents(
        kind or next(filter(None, (_tried(call, operands, n) for n in extents)), None), name
    )


def _without_extents(kind: Kind | None, name: str) -> Kind:
    if kind is None:
        raise Unsupported(f"{name} fails on its operands' types")
    if tuple in kind.classes:
        return replace(kind, items=tuple(_without_extents(item, name) for item in kind.items))
    return replace(kind, shape=(None,) * len(kind.shape))


def _sliced(extent: int | None, part: Items) -> int | None:
    if extent is None or any(variables_in(part)):
        return None
    return len(range(extent)[literal(part)])


def indexed(shape: Shape, parts: Sequence[Abstract]) -> tuple[Shape, bool]:
    """The shape of a subscript, and whether it has arrays in it."""

    def axes_of(part: Abstract) -> int:
        if isinstance(part, Var) and part.kind.is_array and part.kind.letters == {"b"}:
            return len(part.kind.shape)
        return 0 if isinstance(part, Const) and part.value in (None, ...) else 1

    if (spare := len(shape) - sum(map(axes_of, parts))) < 0:
        raise Unsupported("there are too many indices")
    extents, result = list(shape), list[int | None]()
    picked: list[Shape] = []
    places: list[tuple[int, int]] = []
    for position, part in enumerate(parts):
        kind = kind_of(part)
        if is_none(part):
            result.append(1)
        elif isinstance(part, Const) and part.value is ...:
            result, extents, spare = result + extents[:spare], extents[spare:], 0
        elif isinstance(part, Items) and part.cls is slice:
            result.append(_sliced(extents.pop(0), part))
        elif kind is not None and (kind.is_whole or (kind.is_array and not kind.is_inexact)):
            picked.append((None,) if kind.letters == {"b"} else kind.shape)
            places.append((position, len(result)))
            del extents[: axes_of(part)]
        else:
            raise Unsupported("an index is of an unusual type")
    if is_fancy := any(picked):
        at = places[0][1] if places[-1][0] - places[0][0] == len(places) - 1 else 0
        result[at:at] = broadcast(picked)
    return (*result, *extents), is_fancy
