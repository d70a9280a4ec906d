"""Describes a running loop by a *recipe* and the number of items taken, which is all that native code keeps.

A range, list, tuple or array has one; so do `enumerate`, `zip` or `reversed` of those, and range products.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from itertools import chain, repeat
from types import GeneratorType
from typing import Any, cast

from ..ir import types
from . import generators, ndindex

Recipe = tuple[Any, ...]


class Parked(tuple[Any, ...]):
    """A recipe in place of an iterator. Native code can make one without running any Python."""

    _iterator: Iterator[Any] | None = None

    def iterator(self, position: int) -> Iterator[Any]:
        if self._iterator is None:
            self._iterator = iterator_at(self, position)
        return self._iterator

    def forget_iterator(self) -> None:
        self._iterator = None


def iterator_at(recipe: Recipe, position: int) -> Iterator[Any]:
    match recipe:
        case ("range", start, step, length):
            return iter(range(start + step * position, start + step * length, step))
        case ("enumerate", start, inner):
            return enumerate(iterator_at(inner, position), start + position)
        case ("generator", generator):
            return cast("Iterator[Any]", generator)
        case ("zip", *inners):
            return zip(*[iterator_at(inner, position) for inner in inners], strict=False)
        case ("product", *spans):
            return _product_at(spans, position)
        case ("metered", meter, _, _):
            return cast("Iterator[Any]", meter.iterator(position))
        case ("reversed", range() as span, _):
            return iter(span[::-1][position:])
        case ("reversed", sequence, length):
            if not position < length <= len(sequence) + position:
                return iter(())
            iterator, position = reversed(sequence), length - 1 - position
        case _:
            iterator = iter(recipe[1])
    iterator.__setstate__(position)
    return iterator


def _product_at(spans: list[Recipe], position: int) -> Iterator[Any]:
    """All in builtins, with no arithmetic for an item, and without stepping to the position."""
    size = math.prod(span[-1] for span in spans)
    if position >= size:
        return iter(())
    columns, dwell = list[Iterator[int]](), size
    for _, start, step, length in spans:
        # An axis dwells on each of its values for one round of the later axes.
        values, dwell = range(start, start + step * length, step), dwell // length
        digit = position // dwell % length
        later: Iterator[int] = chain(
            values[digit + 1 :], chain.from_iterable(repeat(values)) if columns else ()
        )
        if dwell > 1:
            later = chain.from_iterable(map(repeat, later, repeat(dwell)))
        columns.append(chain(repeat(values[digit], dwell - position % dwell), later))
    return zip(*columns, strict=False)


def items_left(recipe: Recipe, position: int) -> int:
    """Not for a generator's."""
    match recipe:
        case ("enumerate", _, inner) | ("metered", _, _, inner):
            return items_left(inner, position)
        case ("zip", *inners):
            return min(items_left(inner, position) for inner in inners)
        case ("product", *spans):
            return math.prod(items_left(span, 0) for span in spans) - position
        case ("sequence", items):
            return len(items) - position
    length: int = recipe[-1]
    return length - position


def generator_in(recipe: Recipe) -> Any:
    """The generator that it steps, alone or under one `enumerate`; otherwise None.

    For such a recipe `STEP` gives the generator's own item, and `ITEM` adds any count.
    """
    leaf = recipe[2] if recipe[0] == "enumerate" else recipe
    return leaf[1] if leaf[0] == "generator" else None


class Handed(list[Any]):
    """Holds a generator for the one loop that is to have it, so that no variable refers to it."""

    def __iter__(self) -> Iterator[Any]:
        return cast("Iterator[Any]", self.pop())


def generator_recipe(holder: list[Any]) -> Recipe | None:
    """For a machine, or a generator that only the loop has. The session may swap that for a machine."""
    if type(holder[0]) is Handed:
        holder[0] = holder[0].pop()
    start = None
    if type(holder[0]) is enumerate and sys.getrefcount(holder[0]) <= 2:
        steps, start = cast("Any", holder[0]).__reduce__()[1]
    else:
        steps = holder[0]
    if type(steps) is not GeneratorType or abs(start or 0) >= 2**62:
        return None
    # From 3.14 a variable is lent to a call uncounted, but an item is not.
    leaf = ("generator", steps)
    if sys.getrefcount(leaf[1]) > 4 and not generators.machine_function(steps):
        return None
    return leaf if start is None else ("enumerate", start, leaf)


def _is_sequence(thing: Any) -> bool:
    atom = types.atom_of(thing, depth=0)
    return isinstance(atom, types.Array | types.ObjectVector) or types.is_list_or_tuple(atom)


_SEQUENCES: list[Any] = [[], (), range(0), type("Indexed", (), {"__getitem__": id})()]
_FORWARD = {type(iter(sample)) for sample in _SEQUENCES}
_BACKWARD = {reversed, type(reversed([]))}


def recipe_of(holder: list[Any], owners: int = 1) -> Recipe | None:
    """The recipe of the iterable `holder[0]`, if it has one.

    An iterator must be unused, and known to nothing but `owners` references, the holder's included.
    """
    private = sys.getrefcount(holder[0]) <= owners + 1
    thing = holder[0]
    cls = type(thing)
    if cls is range:
        fits = all(abs(bound) < 2**62 for bound in (thing.start, thing.stop, thing.step))
        return ("range", thing.start, thing.step, len(thing)) if fits else None
    if _is_sequence(thing):
        return ("sequence", thing)
    if private and ndindex.is_intact(cls):
        return ndindex.recipe_of(thing)
    if not private or type(cls) is not type or cls not in (enumerate, zip, *_FORWARD, *_BACKWARD):
        return None
    _, arguments, *state = thing.__reduce__()
    parts = list(arguments)
    del arguments
    if cls is enumerate:
        start = parts.pop()
        inner = recipe_of(parts, 2)
        return ("enumerate", start, inner) if inner and abs(start) < 2**62 else None
    if cls is zip:
        inners = [recipe_of([parts.pop(0)], 2) for _ in range(len(parts))]
        return ("zip", *inners) if inners and all(inners) and not state else None
    if cls in _BACKWARD:
        return ("reversed", parts[0], state[0] + 1) if state and _is_sequence(parts[0]) else None
    return None if any(state) else recipe_of(parts, 0)


def shape_of(recipe: Recipe) -> Recipe:
    """A recipe without its data."""
    first_inner = {"enumerate": 2, "zip": 1, "product": 1, "metered": 3}.get(recipe[0], len(recipe))
    unit = ("unit",) if recipe[0] == "range" and recipe[2] == 1 else ()
    return (recipe[0], *unit, *map(shape_of, recipe[first_inner:]))
