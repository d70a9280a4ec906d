"""Which variables of a flat graph need adjoints, and which may be overwritten before the backward sweep.

The backward sweep gives each variable an adjoint of its own, and a view a view of its base's. That treats
any other second name for an array as a copy, so this also checks that no store could tell the difference.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .flat import Block, Branch, Flat, Loop, Merge, Role, Step, Unsupported, Var, substitute


class Point(NamedTuple):
    position: int
    block: Block


class _Handover(NamedTuple):
    """Some variables get second names at once."""

    sources: list[Var]
    point: Point
    #: The old names may simply go out of use.
    can_move: bool = True


def root_of(var: Var) -> Var:
    while var.step is not None and var.step.role is Role.VIEW:
        assert var.step.base is not None
        var = var.step.base
    return var


def prune(flat: Flat) -> None:
    """Drop the merges and the cheap steps that nothing reads."""
    sources: dict[Var, list[str]] = {}
    pending = list(flat.results)
    for step in flat.body.walk():
        if not isinstance(step, Step):
            pending += step.controls
            sources |= {
                var: [*merge.sources] for merge in step.merges for var in (merge.out, merge.param) if var
            }
        elif step.is_cheap and step.out is not None and step.role is Role.COMPUTE and not step.terms:
            sources[step.out] = [step.text]
        else:
            pending += [step.text, step.suffix]
    read: set[Var] = set()
    while pending:
        for var in set(flat.read_by(pending.pop())) - read:
            read.add(var)
            pending += sources.get(var, ())

    def sweep(block: Block) -> None:
        for step in block.steps:
            if not isinstance(step, Step):
                step.merges = [merge for merge in step.merges if merge.out in read or merge.param in read]
                for inner in step.blocks:
                    sweep(inner)
        block.steps = [step for step in block.steps if not is_idle(step)]

    def is_idle(step: Step | Branch | Loop) -> bool:
        if isinstance(step, Step):
            return step.out in sources and step.out not in read
        return isinstance(step, Branch) and not step.merges and not any(block.steps for block in step.blocks)

    sweep(flat.body)


def merge_repeats(flat: Flat, analysis: Analysis) -> None:
    """Compute a cheap number once in a block, so that it is saved once."""
    names: dict[str, str] = {}

    def visit(block: Block, known: dict[str, Var]) -> None:
        kept = []
        for step in block.steps:
            if isinstance(step, Step):
                step.rename(names, flat.variables)
                if step.is_cheap and step.out is not None and step.out.kind.is_number:
                    first = known.setdefault(step.text, step.out)
                    if first is not step.out:
                        names[step.out.name] = first.name
                        continue
            for stale in map(analysis.may_share, _written_by(step)):
                known = {text: var for text, var in known.items() if not any(map(stale, flat.read_by(text)))}
            if not isinstance(step, Step):
                for inner_block in step.blocks:
                    visit(inner_block, dict(known))
                step.rename(names)
            kept.append(step)
        block.steps = kept

    visit(flat.body, {})
    flat.results = [substitute(text, names) for text in flat.results]


def _written_by(step: Step | Branch | Loop) -> Iterator[Var]:
    for inner in Block(steps=[step]).walk():
        if isinstance(inner, Step) and inner.writes and inner.base is not None:
            yield inner.base


class Analysis:
    def __init__(self, flat: Flat) -> None:
        self._flat, self._clock = flat, itertools.count()
        self.points: dict[Step, Point] = {}
        self._spans: dict[Block, tuple[int, int]] = {}
        self._uses: defaultdict[Var, list[Point]] = defaultdict(list)
        self._flows: list[tuple[Var, Var]] = []
        self._leaders: dict[Var, Var] = {}
        self._handovers: list[_Handover] = []
        self._visit(flat.body)
        self._use(flat.results, self._now(flat.body))
        self._writes: defaultdict[tuple[Var, bool], list[Point]] = defaultdict(list)
        for step, point in self.points.items():
            if step.writes and step.base is not None:
                self._writes[self._class(step.base), step.base.kind.is_list].append(point)
        self.written_inputs = [var for var in flat.inputs if var.kind.is_array and self.is_ever_written(var)]
        self._varied = _reached(flat.parameters, self._flows)
        wanted = [root_of(var) for text in flat.results for var in flat.read_by(text)]
        useful = _reached(wanted, [pair[::-1] for pair in self._flows])
        self.active = {var for var in self._varied & useful if var.kind.is_inexact}
        self._check()

    def _now(self, block: Block) -> Point:
        return Point(next(self._clock), block)

    def _use(self, texts: Iterable[str], point: Point) -> None:
        for text in texts:
            for var in self._flat.read_by(text):
                self._uses[root_of(var)].append(point)

    def _class(self, var: Var) -> Var:
        """One of all the variables that may share memory with it."""
        var = root_of(var)
        while (leader := self._leaders.get(var, var)) is not var:
            self._leaders[var] = self._leaders.get(leader, leader)
            var = leader
        return var

    def _unite(self, one: Var, other: Var) -> None:
        self._leaders[self._class(one)] = self._class(other)

    def _visit(self, block: Block, ending: Iterable[tuple[Merge, str]] = ()) -> None:
        start = next(self._clock)
        for step in block.steps:
            point = self._now(block)
            if isinstance(step, Step):
                self._step(step, point)
            elif isinstance(step, Branch):
                self._use([step.test], point)
                for position, arm in enumerate(step.blocks):
                    self._visit(arm, [(merge, merge.sources[position]) for merge in step.merges])
            else:
                self._merge([(merge, merge.sources[0]) for merge in step.merges], point)
                self._visit(step.blocks[0], [(merge, merge.sources[1]) for merge in step.merges])
        self._merge(ending, self._now(block))
        self._spans[block] = start, next(self._clock)

    def _step(self, step: Step, point: Point) -> None:
        self.points[step] = point
        self._use([step.text], point)
        if (target := step.target) is None:
            return
        self._flows += [(root_of(var), root_of(target)) for var, _ in step.terms]
        if step.role is Role.READ and step.base is not None:
            self._flows.append((root_of(step.base), target))
        for var in step.shares:
            self._unite(var, target)
        if step.shares and not step.is_cut:
            self._handovers.append(_Handover(step.shares, point, can_move=step.role is not Role.READ))

    def _merge(self, pairs: Iterable[tuple[Merge, str]], point: Point) -> None:
        shared = []
        for merge, source in pairs:
            self._use([source], point)
            for var in self._flat.read_by(source):
                for target in filter(None, (merge.out, merge.param)):
                    self._flows.append((root_of(var), target))
                    if var.kind.shape:
                        self._unite(var, target)
                shared += [var] * bool(var.kind.shape)
        self._handovers.append(_Handover(shared, point))

    def _follows(self, later: Point, point: Point, repeats: Iterable[Loop]) -> bool:
        """Whether `later` can run after `point`, or at once with it. Each loop of `repeats` may go round."""
        if any(self._is_inside(later, loop.blocks[0]) for loop in repeats):
            return True
        for block in point.block.outwards():
            is_first_arm = isinstance(block.owner, Branch) and block is block.owner.blocks[0]
            if is_first_arm and self._is_inside(later, block.owner.blocks[1]):  # type: ignore[union-attr]
                return False
        return later.position >= point.position

    def _is_inside(self, point: Point, block: Block) -> bool:
        start, stop = self._spans[block]
        return start < point.position < stop

    def may_share(self, array: Var) -> Callable[[Var], bool]:
        leader = self._class(array)
        return lambda other: self._class(other) is leader

    def is_ever_written(self, var: Var) -> bool:
        return (self._class(var), var.kind.is_list) in self._writes

    def is_written_after(self, var: Var, point: Point, slots: bool | None = None) -> bool:
        """An array's elements, or with `slots` what a list holds."""
        if not var.kind.shape:
            return False
        root, leader = root_of(var), self._class(var)
        writes = self._writes.get((leader, var.kind.is_list if slots is None else slots), ())
        # Each round has memory of its own for an array that the loop makes and does not hand on.
        is_alone = root.step is not None and leader is root and root not in self._leaders.values()
        repeats = [loop for loop in point.block.loops if not (is_alone and loop in root.block.loops)]
        return any(self._follows(write, point, repeats) for write in writes)

    def _check(self) -> None:
        varied = {self._class(var) for var in self._varied}
        for sources, point, can_move in self._handovers:
            roots = list(map(root_of, sources))
            for root in (root for root in roots if self._class(root) in varied):
                is_written = self.is_written_after(root, point, slots=False)
                is_written |= root.kind.is_list and can_move and self.is_written_after(root, point)
                if is_written and not (can_move and roots.count(root) == 1 and self._is_dead(root, point)):
                    raise Unsupported("it stores to an array or list that may have a second name")
        for step in self._flat.body.walk():
            if isinstance(step, Loop):
                writes = (w for var in step.measured for w in self._writes.get((self._class(var), True), ()))
                if any(self._is_inside(write, step.blocks[0]) for write in writes):
                    raise Unsupported("a list changes while a loop goes through it")
            elif isinstance(step, Step):
                self._check_terms(step)

    def _is_dead(self, root: Var, point: Point) -> bool:
        repeats = [loop for loop in point.block.loops if loop not in root.block.loops]
        return not repeats and not any(
            use != point and self._follows(use, point, ()) for use in self._uses[root]
        )

    def _check_terms(self, step: Step) -> None:
        target = step.target
        is_needed = target is not None and (root_of(target) in self.active or not target.kind.is_inexact)
        if is_needed and any(term is None and root_of(var) in self._varied for var, term in step.terms):
            raise Unsupported("it needs a derivative that there is no rule for")

    def is_active(self, var: Var | None) -> bool:
        return var is not None and root_of(var) in self.active

    def active_merges(self, step: Branch | Loop) -> list[Merge]:
        return [merge for merge in step.merges if self.is_active(merge.out) or self.is_active(merge.param)]

    def touched_by(self, loop: Loop) -> Iterator[Var]:
        """The variables from outside a loop whose adjoints its backward sweep may change."""
        found: list[Var] = []
        for step in (loop, *loop.blocks[0].walk()):
            if isinstance(step, Step):
                if self.is_active(step.target):
                    found += filter(None, (step.base, *(var for var, _ in step.terms)))
            else:
                for merge in self.active_merges(step):
                    # What the loop itself starts from is added to outside it.
                    sources = merge.sources[1:] if step is loop else merge.sources
                    found += (var for text in sources for var in self._flat.read_by(text))
        for var in dict.fromkeys(map(root_of, found)):
            if var in self.active and loop not in var.block.loops:
                yield var


def _reached(start: Iterable[Var], edges: Iterable[tuple[Var, Var]]) -> set[Var]:
    following = defaultdict(list)
    for source, target in edges:
        following[source].append(target)
    found, pending = set(start), list(start)
    while pending:
        fresh = [var for var in following[pending.pop()] if var not in found]
        found.update(fresh)
        pending += fresh
    return found
