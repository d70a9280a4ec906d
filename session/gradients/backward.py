"""The backward sweep over a tape. For a higher derivative this very code is taped, so it is kept plain."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compiler.gradients import adjoints
from ...compiler.gradients.adjoints import ONE
from ..errors import NotDifferentiableError
from .shadows import Shadows


def sweep(entries: Sequence[Any], shadows: Shadows, results: Sequence[Any], seeds: Sequence[Any]) -> None:
    for result, seed in zip(results, seeds, strict=True):
        if seed is not None:
            add(shadows, result, seed)
    for entry in reversed(entries):
        entry[0](shadows, *entry[1:])


def add(shadows: Shadows, value: Any, term: Any, index: Any = ..., repeats: bool = False) -> None:
    """`repeats` says that the index may name an element twice."""
    if not isinstance(value, np.ndarray):
        numbers = shadows.numbers
        numbers[id(value)] = numbers[id(value)] + term if id(value) in numbers else term
    elif (overlapping := shadows.overlapping(value)) is not None:
        np.add.at(overlapping[0], overlapping[1][index], term)
    elif repeats:
        np.add.at(shadows.of(value), index, term)
    else:
        shadows.of(value)[index] += term


def take(shadows: Shadows, value: Any) -> Any:
    """The adjoint of a value that has just been made, or None if nothing has needed it."""
    if not isinstance(value, np.ndarray):
        return shadows.numbers.pop(id(value), None)
    if not shadows.has(value):
        return None
    g = shadows.of(value)
    shadows.release(value)
    return g if g.ndim else g[()]


def by_rule(
    shadows: Shadows, result: Any, terms: Sequence[tuple[Any, Callable[..., Any], Sequence[Any]]]
) -> None:
    if (g := take(shadows, result)) is not None:
        for operand, term, kept in terms:
            add(shadows, operand, term(g, *kept))


def by_reading(shadows: Shadows, result: Any, array: Any, index: Any, repeats: bool) -> None:
    if (g := take(shadows, result)) is not None:
        add(shadows, array, g, index, repeats)


def by_assembling(shadows: Shadows, result: Any, items: Sequence[tuple[Any, Any]]) -> None:
    if (g := take(shadows, result)) is not None:
        for index, item in items:
            add(shadows, item, g[index])


def by_storing(shadows: Shadows, array: Any, index: Any, repeats: bool, value: Any) -> None:
    """`value` is None if it is a constant."""
    if not shadows.has(array):
        return
    g = shadows.of(array)[index] * (adjoints.last_stores(array.shape, index) if repeats else 1.0)
    shadows.of(array)[index] = 0.0
    if value is not None:
        add(shadows, value, adjoints.summed_to(g, np.shape(value)))


def by_scattering(shadows: Shadows, array: Any, index: Any, value: Any) -> None:
    if shadows.has(array):
        add(shadows, value, adjoints.summed_to(shadows.of(array)[index] * 1.0, np.shape(value)))


def by_pullback(
    shadows: Shadows, result: Any, others: Sequence[Any], pull: Callable[..., Any], *given: Any
) -> None:
    """`pull` takes the adjoint of each result, or None, and gives pairs of an operand and its term."""
    gs = [take(shadows, value) for value in (result, *others)]
    if any(g is not None for g in gs):
        for operand, term in pull(gs, *given):
            add(shadows, operand, term)


def by_users_rule(
    gs: Sequence[Any], pullback: Any, result: Any, arguments: Any, keywords: Any, wanted: Any, error: Any
) -> list[tuple[Any, Any]]:
    """`wanted` has the position and the value of each argument that needs its term."""
    outs = result if isinstance(result, tuple) else (result,)
    gs = [np.zeros(np.shape(out))[()] if g is None else g for g, out in zip(gs, outs, strict=True)]
    terms = pullback(tuple(gs) if isinstance(result, tuple) else gs[0], result, *arguments, **keywords)
    terms = terms if isinstance(terms, tuple) else (terms,)
    if len(terms) != len(arguments):
        raise because(
            error, f"has a derivative that gave {len(terms)} gradients for {len(arguments)} arguments"
        )
    for position, operand in wanted:
        if terms[position] is None:
            raise because(error, f"has no derivative by its argument {position + 1}")
        if (shape := np.shape(terms[position])) != np.shape(operand):
            raise because(
                error, f"has a derivative that gave shape {shape} for one of shape {np.shape(operand)}"
            )
    return [(operand, ONE * terms[position]) for position, operand in wanted]


def because(error: NotDifferentiableError, reason: str) -> NotDifferentiableError:
    return NotDifferentiableError(error.op, error.cell, error.line, reason)


def by_refusing(shadows: Shadows, result: Any, error: NotDifferentiableError) -> None:
    if shadows.is_needed(result):
        raise error


def fresh(value: Any) -> Any:
    """An equal parameter that nothing else has."""
    return value.copy("K") if isinstance(value, np.ndarray) else value * 1.0


def overwrite(array: Any, source: Any) -> None:
    array[...] = source


def gradient_of(shadows: Shadows, parameter: Any) -> Any:
    g = take(shadows, parameter)
    return np.zeros(np.shape(parameter)) if g is None else g


def like(parameter: Any, g: Any) -> Any:
    """A gradient in the type of its parameter."""
    if isinstance(parameter, np.ndarray):
        return np.array(g, parameter.dtype)
    return np.array(g, type(parameter))[()] if isinstance(parameter, np.floating) else float(g)


def stacked(rows: Sequence[Any], result: Any, parameter: Any) -> Any:
    """One block of a Jacobian."""
    if not np.ndim(result):
        return like(parameter, rows[0])
    block = np.array(rows, np.result_type(parameter))
    return block.reshape(np.shape(result) + np.shape(parameter))
