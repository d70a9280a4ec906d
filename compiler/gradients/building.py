"""The state of a flattening: the open block, the heap, and how two ways through the code become one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from .abstract import (
    KEYS,
    MISSING,
    UNBOUND,
    Abstract,
    Conflict,
    Const,
    Items,
    NeedsUnrolling,
    Restart,
    Series,
    Thing,
    is_none,
    is_real_list,
    is_same,
)
from .flat import (
    BOOL,
    INT,
    Block,
    Branch,
    Flat,
    Kind,
    Loop,
    Merge,
    Role,
    Step,
    Unsupported,
    Var,
    join_all,
    stem_of,
    tuple_of,
)
from .inference import kind_of, variables_in
from .inputs import Inputs, World

#: The jump that is under way. While it is not `NORMAL`, the rest of a block is skipped.
NORMAL, CONTINUING, BREAKING, RETURNING = range(4)
_JUMP = (None, "jump")
_MAX_VARIABLES = 20_000
_MAX_ROUNDS = 12
#: How deep objects inside objects are merged.
_MAX_DEPTH = 4

Heap = dict[tuple[Any, Any], Abstract]
Maker = Callable[[Kind, list[Abstract]], Var]


class Builder:
    def __init__(
        self, world: World, seen: dict[Any, set[Any]] | None, real_lists: dict[Any, Kind | None]
    ) -> None:
        self.world, self.flat = world, Flat()
        self.inputs = Inputs(self.flat, world, seen)
        #: The places that make lists which must really exist, with the kind of their items.
        self.real_lists = real_lists
        self.block = self.flat.body
        #: What things hold, and the operands of jumps, by holder and key.
        self.heap: Heap = {_JUMP: Const(NORMAL)}
        #: The jumps that may be under way. None is where the code has raised.
        self.jumps = frozenset({NORMAL})
        #: One variable has stood for several of these, so a change to one could not be followed.
        self.frozen: frozenset[Thing] = frozenset()
        self.where, self.stem = "", ""
        self._serials, self._depth = itertools.count(1), 0

    def text(self, value: Abstract) -> str:
        """An expression for it."""
        if isinstance(value, Var):
            return value.name
        if isinstance(value, Const):
            return self.inputs.named(value.value)
        if isinstance(value, Thing) and value.path and value.cls is not list:
            return self.inputs.handle(value)
        if not isinstance(value, Items):
            raise Unsupported(
                value.reason if isinstance(value, Conflict) else "one of its own objects escapes"
            )
        items = ", ".join(map(self.text, value.items))
        if value.cls in (list, tuple):
            return f"[{items}]" if value.cls is list else f"({items}{',' * (len(value.items) == 1)})"
        return f"{self.inputs.named(value.cls)}({items})"

    def add(
        self, role: Role, text: str, kind: Kind | None = None, block: Block | None = None, **details: Any
    ) -> Any:
        """Append a step. Gives its result."""
        if len(self.flat.variables) > _MAX_VARIABLES:
            raise Unsupported("it is too long")
        block = block or self.block
        out = None if kind is None else self.flat.new(self.stem, replace(kind, optional=False), block)
        block.steps.append(step := Step(role, text, out, where=self.where, **details))
        if out is not None:
            out.step = step
        return out

    def cheap(self, text: str, kind: Kind = INT) -> Any:
        return self.add(Role.COMPUTE, text, kind, is_cheap=True)

    def make(self, cls: type, contents: dict[Any, Abstract], sites: frozenset[Any] = frozenset()) -> Thing:
        thing = Thing(cls, next(self._serials), sites)
        self.heap |= {(thing, key): value for key, value in contents.items()}
        self.heap.setdefault((thing, KEYS), Const(tuple(contents)))
        return thing

    def held(self, thing: Any, key: Any, heap: Heap | None = None) -> Abstract:
        heap = self.heap if heap is None else heap
        if (thing, key) in heap:
            return heap[thing, key]
        if not isinstance(thing, Thing):
            return MISSING
        return self.inputs.slot(thing, key) if thing.path else UNBOUND

    def usable(self, value: Abstract) -> Abstract:
        if isinstance(value, Conflict):
            raise Unsupported(value.reason)
        return value

    def item_kind(self, value: Abstract) -> Kind:
        """As an item of a real list."""
        if (
            isinstance(value, Items)
            and value.cls is tuple
            and not any(isinstance(x, Items) for x in value.items)
        ):
            return tuple_of(tuple(map(self.item_kind, value.items)))
        if (kind := kind_of(value)) is None or not kind.is_numeric or kind.optional:
            raise Unsupported("a list that changes in a loop holds more than numbers and arrays")
        return kind

    def learn(self, sites: frozenset[Any], items: Sequence[Abstract]) -> bool:
        """Note that the lists from these places are real, with such items. Returns whether that is news."""
        if not sites:
            raise Unsupported("it changes a list from outside")
        kinds = [*map(self.item_kind, items), *filter(None, map(self.real_lists.get, sites))]
        kind = join_all(kinds)
        if kinds and kind is None:
            raise Unsupported("a list holds items of different shapes")
        is_news = any(site not in self.real_lists or self.real_lists[site] != kind for site in sites)
        self.real_lists |= dict.fromkeys(sites, kind)
        return is_news

    def make_real(self, lists: Sequence[tuple[Thing, Items]]) -> Exception:
        sites = frozenset().union(*(thing.sites for thing, _ in lists))
        is_news = self.learn(sites, [item for _, held in lists for item in held.items])
        return Restart() if is_news else Unsupported("a list from outside meets one of its own")

    def jump(self, code: int | None) -> None:
        self.jumps = frozenset() if code is None else frozenset({code})
        self.heap[_JUMP] = Const(code)

    def when(self, code: int, action: Callable[[], None]) -> None:
        """Where this jump is the one under way, end it and do something."""
        jumps = self.jumps

        def taken() -> None:
            self.jump(NORMAL)
            action()

        def other() -> None:
            self._narrow(jumps - {code})

        if jumps == {code}:
            taken()
        elif code in jumps:
            self.branch(self.cheap(f"{self.heap[_JUMP]} == {code}", BOOL), taken, other)

    def _narrow(self, jumps: frozenset[int]) -> None:
        self.jumps = jumps
        if len(jumps) < 2:
            self.jump(next(iter(jumps), None))

    def branch(self, test: Var, *arms: Callable[[], None]) -> None:
        outer, heap, jumps, born = self.block, self.heap, self.jumps, next(self._serials)
        branch, ends = Branch(test.name), list[tuple[Heap, frozenset[int]]]()
        try:
            for arm in arms:
                self.block, self.heap, self.jumps = Block(branch, outer), dict(heap), jumps
                branch.blocks.append(self.block)
                arm()
                ends.append((self.heap if self.jumps else {}, self.jumps))
        finally:
            self.block = outer
        outer.steps.append(branch)

        def make(kind: Kind, values: list[Abstract]) -> Var:
            sources = [self._source(value, kind) for value in values]
            branch.merges.append(Merge(self._merged_variable(kind, values, outer), (sources[0], sources[1])))
            return branch.merges[-1].out

        self._merge_heaps([heap for heap, _ in ends], born, make)
        self._narrow(ends[0][1] | ends[1][1])

    def _merged_variable(self, kind: Kind, values: list[Abstract], block: Block) -> Var:
        stems = (stem_of(value.name) for value in values[::-1] if isinstance(value, Var))
        return self.flat.new(next((stem for stem in stems if stem != "t"), ""), kind, block)

    def _source(self, value: Abstract, kind: Kind) -> str:
        if value is MISSING and kind.is_number and not kind.optional:
            return "0.0" if kind.is_inexact else "0"
        return "None" if value is MISSING or value is UNBOUND else self.text(value)

    def _merge_heaps(self, heaps: list[Heap], born: int, make: Maker) -> None:
        """An empty heap is that of a way that has raised."""
        self.heap = {}
        for slot in dict.fromkeys(slot for heap in heaps for slot in heap):
            if not _is_newer(slot[0], born):
                values = [self.held(*slot, heap) if heap else MISSING for heap in heaps]
                lengths = {len(value.items) for value in values if isinstance(value, Items)}
                if slot[1] is KEYS and len(lengths) > 1:
                    raise NeedsUnrolling([(slot[0], value) for value in values if isinstance(value, Items)])
                self.heap[slot] = self._merged(values, heaps, born, make)

    def _is_visible(self, value: Abstract, born: int) -> bool:
        if isinstance(value, Var):
            return value.block in self.block.outwards()
        if isinstance(value, Items):
            return all(self._is_visible(item, born) for item in value.items)
        return value.serial < born if isinstance(value, Thing) else isinstance(value, Const | Conflict)

    def _merged(self, values: list[Abstract], heaps: list[Heap], born: int, make: Maker) -> Abstract:
        if all(is_same(values[0], value) for value in values[1:]):
            return values[0]
        present = [value for value in values if value is not MISSING]
        if all(is_same(present[0], value) for value in present) and self._is_visible(present[0], born):
            return present[0]
        if conflict := next((value for value in present if isinstance(value, Conflict)), None):
            return conflict
        given = [value for value in present if value is not UNBOUND]
        if any(isinstance(value, Items | Thing) for value in given):
            return self._merged_parts(values, given, heaps, born, make)
        kinds = [kind_of(value) for value in given if not is_none(value)]
        kind = join_all(kinds)
        if kind is None or (not kind.is_numeric and not any(isinstance(value, Var) for value in given)):
            return Conflict("a variable holds things of different types or ranks")
        lacks = len(kinds) < len(present) or (len(present) < len(values) and not kind.is_number)
        return make(replace(kind, optional=kind.optional or lacks), values)

    def _merged_parts(
        self, values: list[Any], given: list[Any], heaps: list[Heap], born: int, make: Maker
    ) -> Abstract:
        def merged(part: Callable[[Any, Heap], Abstract]) -> Abstract:
            parts = [
                part(x, heap) if any(x is y for y in given) else x
                for x, heap in zip(values, heaps, strict=True)
            ]
            return self._merged(parts, heaps, born, make)

        first, unlike = given[0], Conflict("a variable holds objects of different classes or sizes")
        if all(isinstance(value, Items) and value.cls is first.cls for value in given):
            if len({len(value.items) for value in given}) > 1:
                return unlike
            return Items(tuple(merged(partial(_item_at, n)) for n in range(len(first.items))), first.cls)
        things = [(x, heap) for x, heap in zip(values, heaps, strict=True) if isinstance(x, Thing)]
        keys = [self.held(thing, KEYS, heap) for thing, heap in things]
        are_lists = all(isinstance(key, Items) for key in keys)
        has_real = any(map(is_real_list, given))
        if are_lists and things and (has_real or len({len(key.items) for key in keys}) > 1):
            raise NeedsUnrolling([(thing, key) for (thing, _), key in zip(things, keys, strict=True)])
        if len(things) < len(given) or any(thing.cls is not first.cls for thing in given):
            return unlike
        if not are_lists and not all(isinstance(key, Const) and is_same(key, keys[0]) for key in keys):
            return unlike
        if self._depth > _MAX_DEPTH:
            return unlike
        self.frozen |= frozenset(given)
        self._depth += 1
        try:
            names = [KEYS] if are_lists else keys[0].value
            contents = {key: merged(lambda x, heap, key=key: self.held(x, key, heap)) for key in names}  # type: ignore[misc]
        finally:
            self._depth -= 1
        thing = self.make(first.cls, contents, frozenset().union(*(thing.sites for thing in given)))
        self.frozen |= {thing}
        return thing

    def repeat(self, series: Series | None, first: int, body: Callable[[Var], None]) -> None:
        """A loop whose body ends in a jump. What the body changes is found by trying until nothing does."""
        outer, entry = self.block, self.heap
        length = "" if series is None else self.text(series.length)
        count = length if not first else str(int(length) - first)
        loop, start, params = Loop(count), entry, list[Var]()
        loop.measured = [var for held in (series.lists if series else ()) for var in variables_in(held)]
        born = next(self._serials)
        for _ in range(_MAX_ROUNDS):
            loop.blocks, loop.merges = [Block(loop, outer)], []
            loop.counter = self.flat.new("i", INT, loop.blocks[0])
            for param in params:
                param.block = loop.blocks[0]
            self.block, self.heap = loop.blocks[0], dict(start)
            try:
                self.jump(NORMAL)
                body(loop.counter)
                jumps, end = self.jumps, self.heap
                loop.stop = "" if jumps == {CONTINUING} else f"{self.text(end[_JUMP])} != {CONTINUING}"
            finally:
                self.block = outer
            if not jumps:
                raise Unsupported("a loop always raises")
            fresh = self._carry(loop, [entry, start, end], born, params)
            if fresh is None:
                outer.steps.append(loop)
                return self._narrow(jumps | {CONTINUING} if series else jumps - {CONTINUING})
            start, params = self.heap, fresh
        raise Unsupported("the types in a loop keep changing")

    def _carry(self, loop: Loop, heaps: list[Heap], born: int, params: list[Var]) -> list[Var] | None:
        """Merge the start with the end. Gives the parameters for another try, unless these were right."""
        made, is_settled = list[Var](), True

        def make(kind: Kind, values: list[Abstract]) -> Var:
            nonlocal is_settled
            initial, param, following = values
            made.append(self._merged_variable(kind, values, self.block))
            if any(param is known for known in params) and param.kind == kind:
                sources = self._source(initial, kind), self._source(following, kind)
                loop.merges.append(Merge(made[-1], sources, param))
            else:
                is_settled = False
            return made[-1]

        self._merge_heaps(heaps, born, make)
        older = (slot for slot in self.heap if not _is_newer(slot[0], born))
        is_alike = all(
            self._is_alike(self.heap[slot], self.held(*slot, heaps[1]), heaps[1]) for slot in older
        )
        is_distinct = len({merge.param for merge in loop.merges}) == len(loop.merges)
        return None if is_settled and is_alike and is_distinct else made

    def _is_alike(self, new: Abstract, old: Abstract, heap: Heap) -> bool:
        if type(new) is not type(old) or isinstance(new, Var | Conflict) or new is old:
            return type(new) is type(old)
        if isinstance(new, Items):
            return all(map(self._is_alike, new.items, old.items, itertools.repeat(heap)))
        if isinstance(new, Thing):
            slots = [key for thing, key in self.heap if thing is new]
            return (
                old in self.frozen
                and not old.path
                and all(self._is_alike(self.heap[new, key], self.held(old, key, heap), heap) for key in slots)
            )
        return is_same(new, old)


def _is_newer(holder: Any, born: int) -> bool:
    return isinstance(holder, Thing) and holder.serial > born


def _item_at(position: int, value: Items, heap: Heap) -> Abstract:
    return value.items[position]
