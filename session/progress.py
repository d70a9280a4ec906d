"""Loops over a tqdm bar. Native code counts through the items itself, and the bar catches up.

tqdm's own generator still does all the printing and the closing. It is only moved past the items that
native code took, which shows nowhere but in the moments at which the bar is redrawn.
"""

from __future__ import annotations

import ctypes
import gc
import itertools
import sys
import threading
import weakref
from collections.abc import Iterator
from types import FunctionType, GeneratorType
from typing import Any, cast

from ..compiler.native import layout
from ..compiler.ops import recipes
from ..compiler.ops.recipes import Recipe
from . import frames

#: A bar that may be redrawn more often than this is stepped for real, since it shows every item.
_LEAST_INTERVAL = 0.01
_MODULES = ("tqdm.std", "tqdm.notebook")
_SEQUENCES: list[Any] = [[], (), range(0), type("Indexed", (), {"__getitem__": id})()]
_MOVABLE = (enumerate, zip, *(type(iter(sample)) for sample in _SEQUENCES))


class _Running(threading.local):
    def __init__(self) -> None:
        self.meters: weakref.WeakSet[Meter] = weakref.WeakSet()


_running = _Running()


def catch_up() -> None:
    for meter in list(_running.meters):
        meter.catch_up()


def recipe_of(holder: list[Any]) -> Recipe | None:
    """As `recipes.recipe_of`, and also for a bar or a generator. The recipe must be used."""
    return recipes.recipe_of(holder) or _bar_recipe(holder) or recipes.generator_recipe(holder)


def _bar_recipe(holder: list[Any]) -> Recipe | None:
    if _MODULES[0] not in sys.modules:
        return None
    if type(holder[0]) is not enumerate:
        method = next((vars(cls)["__iter__"] for cls in _bases(holder[0]) if "__iter__" in vars(cls)), None)
        is_bar = type(method) is FunctionType and method.__code__ in _generator_codes()
        return _metered(holder[0], iter(holder[0])) if is_bar else None
    if sys.getrefcount(holder[0]) > 2:
        return None
    steps, start = parts = cast("Any", holder[0]).__reduce__()[1]
    if type(steps) is not GeneratorType or steps.gi_code not in _generator_codes() or abs(start) >= 2**62:
        return None
    if sys.getrefcount(parts[0]) > 4 or steps.gi_frame is None or steps.gi_suspended or steps.gi_running:
        return None
    inner = _metered(frames.read_variables(steps.gi_frame, ["self"])[0], steps)
    return inner and ("enumerate", start, inner)


def _bases(thing: Any) -> tuple[type, ...]:
    return type(thing).__mro__ if type(type(thing)) is type else ()


def _generator_codes() -> list[Any]:
    """Those of the plain bar and the notebook's, whose generator passes on the plain one's items."""
    spaces = [vars(sys.modules[name]) for name in _MODULES if name in sys.modules]
    methods = [(getattr(space.get("tqdm"), "__iter__", None), space) for space in spaces]
    own = [f.__code__ for f, space in methods if type(f) is FunctionType and f.__globals__ is space]
    return own if own and {"self", "iterable", "n"} <= set(own[0].co_varnames) else []


def _metered(bar: Any, steps: Any) -> Recipe | None:
    state = vars(bar)
    # The asyncio bar also keeps a way to step its iterable, which only `async for` uses.
    owners = 2 + (getattr(state.get("iterable_next"), "__self__", None) is state.get("iterable"))
    inner = recipes.recipe_of([state.get("iterable")], owners)
    if inner is None or "reversed" in str(recipes.shape_of(inner)) or recipes.items_left(inner, 0) < 1:
        return None
    if state.get("disable") is True:
        return (
            inner
            if inner[0] in ("range", "sequence") and not hasattr(state["iterable"], "__next__")
            else None
        )
    interval, count = state.get("mininterval"), state.get("n")
    if state.get("disable") is not False or type(count) is not int:
        return None
    if type(interval) not in (int, float) or not interval >= _LEAST_INTERVAL:
        return None
    try:
        layout.check_python()
    except layout.UnknownLayoutError:
        return None
    meter = Meter(steps, inner, count)
    return "metered", meter, ctypes.addressof(meter.mark), inner


class Meter:
    """One run of a bar's generator. When it dies, the generator ends as the loop did."""

    def __init__(self, steps: Any, items: Recipe, count: int) -> None:
        self._steps, self._items, self._count_before = steps, items, count
        #: Twice the items that native code has taken, plus one if it has asked for another.
        #: It is zero while the generator is in charge.
        self.mark = ctypes.c_int64()
        # Taking the first item prints nothing, and makes the generator read the bar when it would have.
        next(steps)
        inside = (steps, *gc.get_referents(steps))
        plain = _generator_codes()[0]
        self._plain: Any = next(it for it in inside if type(it) is GeneratorType and it.gi_code is plain)
        # A frame's stack comes after its variables.
        self._source = [it for it in gc.get_referents(self._plain) if id(type(it)) in map(id, _MOVABLE)][-1]
        _running.meters.add(self)

    def iterator(self, position: int) -> Iterator[Any]:
        self.mark.value = 0
        if position == 0:
            return itertools.chain(itertools.islice(recipes.iterator_at(self._items, 0), 1), self._steps)
        self._seek(position)
        return iter(self._steps)

    def catch_up(self) -> None:
        """Have the generator give the latest item again, which is when it looks at the clock."""
        latest = self.mark.value // 2 - 1
        if latest > 0 and recipes.items_left(self._items, latest) > 0 and self._seek(latest):
            next(self._steps)

    def __del__(self) -> None:
        taken, has_asked = divmod(self.mark.value, 2)
        if taken and self._seek(taken) and has_asked:
            next(self._steps, None)

    def _seek(self, position: int) -> bool:
        """Make it as if the generator had given that many items. Returns False if it is past them."""
        if not self._plain.gi_suspended or self._steps.gi_running:
            return False
        (count,) = frames.read_variables(self._plain.gi_frame, ["n"])
        distance = position - (count - self._count_before + 1)
        if distance > 0:
            frames.write_variables(self._plain.gi_frame, {"n": count + distance})
            _advance(self._source, distance)
        return distance >= 0


def _advance(iterator: Any, distance: int) -> None:
    _, inners, *state = iterator.__reduce__()
    if type(iterator) is enumerate:
        ctypes.c_ssize_t.from_address(id(iterator) + layout.ENUMERATE_COUNT).value += distance
        _advance(inners[0], distance)
    elif type(iterator) is zip:
        for inner in inners:
            _advance(inner, distance)
    else:
        # From 3.12 a range's iterator has no state, and is moved from where it is.
        iterator.__setstate__(((state and state[0]) or 0) + distance)
