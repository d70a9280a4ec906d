"""Flattens tuples, lists and dicts, and what loops go through.

A list is dissolved into its items unless a branch or a loop changes its length, or it is stored to at an
index that varies. Then it really exists, and its adjoint is an array.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ops import generic
from .abstract import (
    KEYS,
    NONE,
    UNBOUND,
    Abstract,
    Const,
    Items,
    NeedsUnrolling,
    Restart,
    Series,
    Thing,
    View,
    is_array,
    is_list,
    is_real_list,
)
from .flat import INT, G, Kind, Role, Unsupported, Var, join, join_all, list_of
from .inference import kind_of, literal, variables_in
from .inputs import MAX_ITEMS
from .numerics import Numerics


class Containers(Numerics):
    #: The node that is being flattened, in the calls that led to it.
    site: Any = None

    def __init__(self, *details: Any) -> None:
        super().__init__(*details)
        self._sites: dict[Kind, set[Any]] = {}

    def known(self, value: Abstract) -> Any:
        if any(variables_in(value := self.sequence(value))):
            raise Unsupported("something varies that must be a constant")
        return literal(value)

    def _terms(self, item: Abstract, g: str) -> list[tuple[Var, str | None]]:
        parts = (
            [(x, f"{g}[{n}]") for n, x in enumerate(item.items)] if isinstance(item, Items) else [(item, g)]
        )
        return [
            (x, text if x.kind.letters <= set("fiub") else None)
            for x, text in parts
            if isinstance(x, Var) and x.kind.is_inexact
        ]

    def _display(self, items: Sequence[Abstract], kind: Any, block: Any = None) -> Var:
        terms = [term for n, item in enumerate(items) for term in self._terms(item, f"{G}[{n}]")]
        shares = [var for var in variables_in(Items(tuple(items))) if var.kind.is_array]
        text = self.text(Items(tuple(items), list))
        return self.add(Role.COMPUTE, text, list_of(kind), block, terms=terms, shares=shares)

    def _own(self, var: Var) -> Var:
        """Note a real list that the code has made, and may go on to change."""
        self._sites.setdefault(var.kind, set()).add(self.site)
        return var

    def new_list(self, items: Sequence[Abstract]) -> Abstract:
        if self.site not in self.real_lists:
            return self.make(list, {KEYS: Items(tuple(items))}, frozenset({self.site}))
        self.learn(frozenset({self.site}), items)
        return self._own(self._display(items, self.real_lists[self.site]))

    def _copy(self, source: Var, text: str, suffix: str, items: Sequence[Abstract]) -> Var:
        """A real list with the items of an array, or of part of another list."""
        self.learn(frozenset({self.site}), items)
        kind = list_of(self.real_lists[self.site])
        shares = [source] * bool(kind.shape[1:])
        return self._own(self.add(Role.READ, text, kind, base=source, suffix=suffix, shares=shares))

    def _any_item(self, real: Var) -> list[Abstract]:
        """A stand-in for an item, which has only its kind."""
        return [
            Items(tuple(Var("", part, self.block) for part in kind.items))
            if kind.items
            else Var("", kind, self.block)
            for kind in real.kind.items
        ]

    def _admit(self, real: Var, item: Abstract) -> None:
        """Any list of this kind may be the one that is given the item."""
        if real.kind.items and join(real.kind.items[0], self.item_kind(item)) == real.kind.items[0]:
            return
        alike = (sites for kind, sites in self._sites.items() if join(kind, real.kind) == real.kind)
        if self.learn(frozenset().union(*alike), [item]):
            raise Restart
        raise Unsupported("a list holds items of different kinds")

    def items_of(self, value: Abstract) -> Abstract:
        """`Items` or a variable, for a tuple or a list."""
        return self.usable(self.held(value, KEYS)) if isinstance(value, Thing) else value

    def _changing(self, thing: Thing, extra: Sequence[Abstract] = ()) -> tuple[Abstract, ...]:
        if thing.path:
            raise Unsupported("it changes a list from outside")
        held = self.items_of(thing)
        if thing in self.frozen:
            raise NeedsUnrolling([(thing, Items((*held.items, *extra)))])
        return held.items

    def append(self, holder: Abstract, item: Abstract) -> Abstract:
        if is_real_list(holder):
            self._admit(holder, item)
            self._store_item(
                holder,
                f"{holder}.append({self.text(item)})",
                f"[{self.cheap(f'len({holder})')}]",
                item,
                Role.ADD,
            )
        elif holder.path:
            self.inputs.will_write(holder)
            self.add(Role.EFFECT, f"{self.inputs.handle(holder)}.append({self.text(item)})")
        else:
            self.heap[holder, KEYS] = Items((*self._changing(holder, [item]), item))
        return NONE

    def _store_item(self, real: Var, text: str, suffix: str, item: Abstract, role: Role) -> None:
        shares = [var for var in variables_in(item) if var.kind.is_array]
        self.add(
            role,
            text,
            base=real,
            suffix=suffix,
            region=real.kind.shape[1:],
            terms=self._terms(item, G),
            shares=shares,
        )

    def _place_in(self, real: Var, index: Abstract) -> str:
        """The suffix for a list's adjoint, which is as long as the list will ever be."""
        if isinstance(index, Items):
            return f"[:{self.cheap(f'len({real})')}][{self.index_text(index)}]"
        if (kind := kind_of(index)) is None or not kind.is_whole:
            raise Unsupported("an index is of an unusual type")
        is_counter = any(index is loop.counter for loop in self.block.loops)
        if is_counter or (isinstance(index, Const) and index.value >= 0):
            return f"[{self.text(index)}]"
        return f"[{self.cheap(f'{self.text(index)} % (len({real}) or 1)')}]"

    def item(self, holder: Abstract, index: Abstract) -> Abstract:
        if is_array(holder):
            return self.element(holder, index)
        if isinstance(holder, Thing) and holder.cls is dict:
            if (found := self.held(holder, self.key(index))) is UNBOUND:
                raise Unsupported("a key may be missing")
            return found
        if isinstance(holder, Const) and holder.value is np.s_:
            return index
        if isinstance(holder, Const) and type(holder.value) in (str, range):
            return self._folded(operator.getitem, [holder, index])
        if not (is_list(holder) or isinstance(holder, Items)):
            raise Unsupported("it subscripts something unusual")
        held = self.items_of(holder)
        if isinstance(held, Items) and not any(variables_in(index)):
            try:
                found = held.items[literal(index)]
            except (IndexError, TypeError):
                raise Unsupported("an index may be out of range") from None
            if type(found) is not tuple:
                return found
            return self.new_list(found) if is_list(holder) else Items(found)
        return self._real_item(self._as_real(held) if isinstance(held, Items) else held, index)

    def _as_real(self, held: Items) -> Var:
        """A copy to read from, made as early as its items allow."""
        if (kind := join_all(list(map(self.item_kind, held.items)))) is None:
            raise Unsupported("it picks among unlike items by an index that varies")
        homes = {var.block for var in variables_in(held)} | {self.flat.body}
        return self._display(
            held.items, kind, next(block for block in self.block.outwards() if block in homes)
        )

    def _real_item(self, real: Var, index: Abstract) -> Abstract:
        if not real.kind.items:
            raise Unsupported("it reads a list before anything is known to be in it")
        text, suffix = f"{real}[{self.index_text(index)}]", self._place_in(real, index)
        if isinstance(index, Items):
            return self._copy(real, text, suffix, self._any_item(real))
        kind = real.kind.items[0]
        shares = [real] * any(part.is_array for part in kind.items or [kind])
        return self.unpacked(
            self.add(Role.READ, text, kind, base=real, suffix=suffix, shares=shares, is_cheap=True)
        )

    def key(self, value: Abstract) -> Any:
        if type(key := self.known(value)) not in (str, int):
            raise Unsupported("a key is neither a string nor an integer")
        return key

    def set_item(self, holder: Abstract, index: Abstract, value: Abstract) -> None:
        if is_array(holder):
            self.store(holder, index, value)
        elif isinstance(holder, Thing) and holder.cls is dict:
            self.hold(holder, key := self.key(index), value, f"[{self.inputs.named(key)}]")
        elif not is_list(holder) or isinstance(index, Items):
            raise Unsupported("it stores to something unusual")
        elif is_real_list(holder):
            self._admit(holder, value)
            text = f"{holder}[{self.text(index)}] = {self.text(value)}"
            self._store_item(holder, text, self._place_in(holder, index), value, Role.STORE)
        elif isinstance(index, Var):
            raise NeedsUnrolling([(holder, Items((*self._changing(holder), value)))])
        elif -len(items := list(self._changing(holder, [value]))) <= literal(index) < len(items):
            items[literal(index)] = value
            self.heap[holder, KEYS] = Items(tuple(items))
        else:
            raise Unsupported("an index may be out of range")

    def hold(self, thing: Thing, key: Any, value: Abstract, suffix: str) -> None:
        """Set an attribute, a dict's item or a cell. One from outside is really set as well."""
        if thing in self.frozen:
            raise Unsupported("it changes an object that may be one of several")
        if thing.path:
            self.inputs.will_write(thing)
            self.add(Role.EFFECT, f"{self.inputs.handle(thing)}{suffix} = {self.text(value)}")
        elif isinstance(keys := self.held(thing, KEYS), Const) and key not in keys.value:
            self.heap[thing, KEYS] = Const((*keys.value, key))
        self.heap[thing, key] = value

    def keys(self, thing: Thing) -> tuple[Any, ...]:
        keys: tuple[Any, ...] = self.usable(self.held(thing, KEYS)).value
        if thing.path and any(holder is thing and key not in (KEYS, *keys) for holder, key in self.heap):
            raise Unsupported("it goes through something from outside that it has added to")
        return keys

    def series(self, value: Abstract) -> Series:
        if isinstance(value, Series):
            if value.is_spent:
                raise Unsupported("it uses an iterator twice")
            value.is_spent = value.is_iterator
            return value
        if is_array(value):
            return Series(self.extent(value, 0), lambda position: self.element(value, position))
        if isinstance(value, Const) and type(value.value) is range:
            return self.range(*map(Const, (value.value.start, value.value.stop, value.value.step)))
        if isinstance(value, Thing) and value.cls is dict:
            value = View("keys", value)
        if isinstance(value, View):
            return self._entries(value)
        if not (is_list(value) or isinstance(value, Items)):
            raise Unsupported("it loops over something unusual")
        if is_real_list(held := self.items_of(value)):
            return Series(
                self.cheap(f"len({held})"), lambda position: self.item(held, position), lists=[held]
            )

        def item(position: Abstract) -> Abstract:
            now = self.items_of(value)
            if len(now.items) != len(held.items):
                raise Unsupported("a list changes its length while a loop goes through it")
            return self.item(now, position)

        return Series(Const(len(held.items)), item, is_mixed=True, lists=[value] * is_list(value))

    def _entries(self, view: View) -> Series:
        keys = self.keys(view.holder)

        def entry(key: Any) -> Abstract:
            if view.name == "keys":
                return Const(key)
            value = self.held(view.holder, key)
            return value if view.name == "values" else Items((Const(key), value))

        def item(position: Abstract) -> Abstract:
            if isinstance(position, Const):
                return entry(keys[position.value])
            return self.item(Items(tuple(map(entry, keys))), position)

        return Series(Const(len(keys)), item, is_mixed=True)

    def integer(self, op: Any, left: Abstract, right: Abstract) -> Abstract:
        """Arithmetic that flattening adds, without the steps that change nothing."""
        neutral = int(op in (generic.MUL, generic.FLOORDIV))
        if isinstance(right, Const) and right.value == neutral:
            return left
        is_idle = op in (generic.ADD, generic.MUL) and isinstance(left, Const) and left.value == neutral
        return right if is_idle else self.operate(op, [left, right])

    def range(self, *bounds: Abstract) -> Series:
        if not 1 <= len(bounds) <= 3 or not all((kind := kind_of(x)) and kind.is_whole for x in bounds):
            raise Unsupported("a range has unusual bounds")
        bounds = tuple(x if kind_of(x).classes == {int} else self.apply("int", int, [x], {}) for x in bounds)  # type: ignore[union-attr]
        start, stop, step = (Const(0), bounds[0], Const(1)) if len(bounds) == 1 else (*bounds, Const(1))[:3]
        if all(isinstance(bound, Const) for bound in bounds):
            length = self._folded(lambda *given: len(range(*given)), bounds)
        elif isinstance(step, Const) and step.value == 1:
            length = self.cheap(f"max({self.text(self.integer(generic.SUB, stop, start))}, 0)")
        else:
            length = self.add(Role.COMPUTE, f"len(range({', '.join(map(self.text, bounds))}))", INT)
        return Series(length, lambda n: self.integer(generic.ADD, start, self.integer(generic.MUL, n, step)))

    def spread(self, value: Abstract, count: int | None = None) -> list[Abstract]:
        """All the items. `count` is how many there must be."""
        series = self.series(value)
        if isinstance(series.length, Var) and count is not None:
            self.add(Role.EFFECT, f"({'_, ' * count}) = range({series.length})")
        elif isinstance(series.length, Var) or count not in (None, series.length.value):
            raise Unsupported("it spreads something of unknown or unfitting length")
        elif (count := series.length.value) > 8 * MAX_ITEMS and not series.is_mixed:
            raise Unsupported("it spreads something long")
        return [series.item(Const(position)) for position in range(count)]

    def repeated(self, holder: Abstract, times: Abstract) -> Abstract:
        """`[item] * times`"""
        held = self.items_of(holder)
        if not isinstance(held, Items) or not ((kind := kind_of(times)) and kind.is_whole):
            raise Unsupported("it repeats a list that varies")
        is_short = isinstance(times, Const) and times.value <= MAX_ITEMS
        if is_short and (not is_list(holder) or self.site not in self.real_lists):
            return (
                self.new_list(held.items * times.value)
                if is_list(holder)
                else Items(held.items * times.value)
            )
        if not is_list(holder) or len(held.items) != 1 or not self.item_kind(held.items[0]).is_number:
            raise Unsupported("it repeats more than one number")
        self.learn(frozenset({self.site}), held.items)
        text, kind = f"[{self.text(held.items[0])}] * {self.text(times)}", list_of(self.real_lists[self.site])
        terms = self._terms(held.items[0], f"np.sum({G}[:max({self.text(times)}, 0)])")
        return self._own(self.add(Role.COMPUTE, text, kind, terms=terms))
