"""Gathers all that `%explain` says about a cell or a function."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from ...compiler.ir import types
from ...compiler.ir.graph import Node
from .. import tiering
from ..definition import Definition
from ..hot_spot import HotSpot
from ..journal import Attempt, CellRun, Statement, Tally
from ..region import Region
from ..report import examined
from ..session import Session
from ..stacks import Stack
from ..verdicts import FAILED
from .charge import Charge, Sample, apportion
from .costs import Auditor
from .habits import slow_habits
from .libraries import borrowed_routines
from .lines import Line, Lines
from .passages import Passage, Passages, Text, origin_of
from .verdicts import ADVICE
from .wording import Cause, exit_cause, recompile_cause

if TYPE_CHECKING:
    from ...compiler.native.emit import Exit

#: Findings under this share of the time are left to the listing, as are those past this many.
_LEAST_SHARE, _MAX_FINDINGS = 0.02, 6
_MAX_DETAILS = 3
_WATCHING = Cause("cellgraph was timing and profiling the code, or waiting for its compiler's thread")


@dataclass
class Finding:
    """Some time that was not spent in native code."""

    seconds: float
    where: str
    cause: Cause
    details: list[str] = field(default_factory=list)
    #: Whether to show it however little it cost.
    is_notable: bool = False


class Row(NamedTuple):
    number: int
    code: str
    mark: str
    seconds: float
    types: str
    notes: list[str]


class Listing(NamedTuple):
    title: str
    rows: list[Row]


class RegionRow(NamedTuple):
    what: str
    entries: int
    seconds: float
    compile_seconds: float
    #: Places in it that call on Python.
    crossings: int
    exits: int
    note: str


@dataclass
class Explanation:
    title: str
    #: Seconds for "native", "library", "host", "compiling", "exit" and "watching". "plain" has the rest.
    shares: dict[str, float]
    samples: int
    remark: str
    findings: list[Finding]
    listings: list[Listing]
    regions: list[RegionRow]

    @property
    def seconds(self) -> float:
        return sum(self.shares.values())


def explain_cell(session: Session, name: str, run: CellRun) -> Explanation:
    seconds, statements = run.seconds, list(run.statements)
    gatherer = _Gatherer(session, statements, name, run.hindrance)
    own = [p for p in map(gatherer.passages.of_statement, statements) if p.trees and not p.is_wrapper]
    for passage in own:
        gatherer.lines.include(passage)
    gatherer.add_regions(run.tally)
    gatherer.add_attempts(lambda spot, attempt: attempt.run == run.serial)
    gatherer.add_samples(dict(run.sampled.stacks), seconds)
    for error in list(session.errors):
        if error["cell"] == name:
            cause = Cause(f"{FAILED}: {error['traceback'].splitlines()[-1]}", ADVICE[FAILED])
            gatherer.findings.append(Finding(0.0, f"{name}, line {error['line']}", cause, is_notable=True))
    return gatherer.finish(name, seconds, {passage.text for passage in own})


def explain_function(session: Session, definition: Definition) -> Explanation:
    """Over all the cells that have run it."""
    gatherer = _Gatherer(session, [], "", session.hindrance)
    passage = gatherer.passages.of(definition)
    gatherer.lines.include(passage)
    gatherer.add_regions(Tally.of, passage)
    gatherer.add_attempts(lambda spot, attempt: spot.definition is definition)
    stacks = dict(session.journal.sampled.stacks)
    auditor = gatherer.auditor
    gatherer.add_samples({s: stacks[s] for s in stacks if passage in dict(auditor.frames(s))}, None)
    return gatherer.finish(f"`{passage.name}`, from {passage.cell},", None, set())


def _title(spot: HotSpot, passage: Passage) -> str:
    what = {"loop": "loop at", "statements": "statements from"}.get(spot.kind)
    if what is None:
        return f"calls of `{passage.name}`, {passage.cell}"
    return f"{what} {passage.where(spot.line)}" + f", in `{passage.name}`" * bool(passage.name)


class _Gatherer:
    def __init__(self, session: Session, statements: Sequence[Statement], cell: str, hindrance: str) -> None:
        self._session, self._hindrance = session, hindrance
        self.passages = Passages(session, statements, cell)
        self.lines = Lines(session, self.passages, hindrance)
        self._crossings: list[Node] = []
        self.auditor = Auditor(session, self.passages, statements, self._crossings)
        self.findings: list[Finding] = []
        self._exits: list[Finding] = []
        self._regions: list[RegionRow] = []
        self._seconds = dict.fromkeys(("native", "library", "host", "compiling"), 0.0)
        self._samples = 0
        #: The session's own time that nothing measured.
        self._managed = 0.0
        #: Parts of the regions' time that no sample can see.
        self._borrowed: dict[Charge, float] = {}

    def add_regions(self, tally_of: Callable[[Region], Tally], within: Passage | None = None) -> None:
        for spot in examined(self._session):
            passage = self.passages.of(spot.definition)
            tallies = {region: tally_of(region) for region in (*spot.regions, *spot.retired[::-1])}
            ran = [
                region
                for region, tally in tallies.items()
                if tally.entries
                and within in (None, passage, *map(self.passages.of_body, region.program.inlined))
            ]
            is_own = within in (None, passage)
            for region in ran:
                # Older code may have been made for other definitions, so only a cell is marked with it.
                if region is ran[0] or (within is None and region in spot.regions):
                    self.lines.add_region(spot, region, None if is_own else within)
                self._add_region(spot, region, tallies[region], is_own)

    def _add_region(self, spot: HotSpot, region: Region, tally: Tally, is_own: bool) -> None:
        passage = self.passages.of(spot.definition)
        crossings = [node for node in region.program.graph.body.walk() if node.host and node.origin]
        self._crossings += crossings
        exits = {left: count for left, count in tally.exits.items() if left.reason.is_early}
        attempt = next((a for a in spot.attempts if a.program is region.program), None)
        notes = ["replaced"] * (region in spot.retired) + ["its time is the caller's too"] * (not is_own)
        if attempt is not None and attempt.earlier is not None:
            notes.append(f"recompiled: {recompile_cause(attempt, self.passages).text}")
        self._regions.append(
            RegionRow(
                _title(spot, passage),
                tally.entries,
                tally.seconds,
                region.compile_seconds,
                len(crossings),
                sum(exits.values()),
                "; ".join(notes),
            )
        )
        if not is_own:
            return
        self._seconds["native"] += tally.seconds
        line = passage.function.lineno if spot.kind == "function" and passage.function else spot.line
        self.lines.at(passage, line).seconds += tally.seconds
        for charge, share in borrowed_routines(region.program, self.passages):
            self._borrowed[charge] = self._borrowed.get(charge, 0.0) + share * tally.seconds
        if tally.seconds > tiering.HOT_SECONDS:
            self._add_habits(region, tally.seconds)
        self._add_exits(region, exits, tally.seconds_lost)

    def _add_exits(self, region: Region, exits: dict[Exit, int], seconds_lost: float) -> None:
        causes = Counter[tuple[Passage, int, Cause]]()
        for left, count in exits.items():
            cause = exit_cause(left, self.passages, region.changed_names)
            causes[self.passages.of_origin(left.origin), left.origin.node.range.line, cause] += count
        for (inner, line, cause), count in causes.items():
            told = cause._replace(text=f"left native code {_times(count)}: {cause.text}")
            self.lines.at(inner, line).causes[told] = None
            self._exits.append(Finding(seconds_lost * count / causes.total(), inner.where(line), told))

    def _add_habits(self, region: Region, seconds: float) -> None:
        """Only the region is timed, so one is given that time only if nothing else in it is bulky."""
        bulky = {
            origin_of(node) for node in region.program.graph.body.walk() if node.is_bulky and node.origin
        }
        for node, cause in slow_habits(region.program, self.passages):
            passage, line = self.passages.of_node(node), node.range.line
            if cause not in (causes := self.lines.at(passage, line).causes):
                causes[cause] = None
                told = cause._replace(text=f"the loop is native, but {cause.text}")
                own = 0.0 if bulky - {origin_of(node)} else seconds
                self.findings.append(Finding(own, passage.where(line), told, is_notable=True))

    def add_attempts(self, counts: Callable[[HotSpot, Attempt], bool]) -> None:
        for spot in examined(self._session):
            passage, causes = self.passages.of(spot.definition), Counter[tuple[Cause, bool]]()
            for attempt in (attempt for attempt in spot.attempts if counts(spot, attempt)):
                is_again = attempt.succeeded and attempt.earlier is not None
                cause = Cause("compiled for the first time", "The code is kept for later runs.")
                if is_again:
                    text, advice, _ = recompile_cause(attempt, self.passages)
                    cause = Cause(f"compiled again: {text}", advice)
                elif not attempt.succeeded:
                    cause = Cause("looked at, and not compiled")
                causes[cause, is_again] += attempt.seconds  # type: ignore[assignment]
                self._seconds["compiling"] += attempt.seconds
            for (cause, is_again), seconds in causes.items():
                self.findings.append(Finding(seconds, passage.where(spot.line), cause, is_notable=is_again))

    def add_samples(self, stacks: dict[Stack, tuple[float, int]], in_all: float | None) -> None:
        self._samples = sum(count for _, count in stacks.values())
        samples = [
            Sample(self.auditor.charge(stack, self._hindrance), stack.is_managed, seconds)
            for stack, (seconds, _) in stacks.items()
        ]
        measured = self._seconds["native"], self._seconds["compiling"]
        merged, self._seconds["native"], self._managed = apportion(samples, *measured, in_all)
        for charge, seconds in self._borrowed.items():
            merged[charge] = min(seconds, self._seconds["native"])
            self._seconds["native"] -= merged[charge]
        for charge, seconds in merged.items():
            self._seconds[charge.kind] += seconds
            line = self.lines.at(charge.passage, charge.line)
            line.seconds += seconds
            if charge.verdict and line.mark in ("native", "inlined", "fused"):
                line.causes[Cause(f"some of its time was in Python: {charge.verdict}")] = None
            where = charge.passage.where(charge.line)
            self.findings.append(Finding(seconds, where, charge.cause, self._details(charge.obstacles)))

    def _details(self, obstacles: Iterable[tuple[Node, Cause]]) -> list[str]:
        chosen = [pair for pair in obstacles if not pair[1].is_secondary] or list(obstacles)
        details = dict.fromkeys(
            f"{cause.text} ({self.passages.of_node(node).where(node.range.line)})" for node, cause in chosen
        )
        return list(details)[:_MAX_DETAILS]

    def finish(self, title: str, in_all: float | None, whole: set[Text]) -> Explanation:
        """The texts in `whole` are listed in full."""
        shares = {kind: max(seconds, 0.0) for kind, seconds in self._seconds.items()}
        known = sum(shares.values())
        if in_all is not None:
            # Regions may nest, and other threads may run them too.
            shares = {kind: seconds * min(1.0, in_all / known) for kind, seconds in shares.items() if known}
        # The rest of an iteration may have real work in it, which the samples have charged already.
        lost, rest = sum(left.seconds for left in self._exits), max((in_all or math.inf) - known, 0.0)
        shares["exit"] = min(lost, rest)
        if in_all:
            shares["watching"] = max(min(self._managed, rest) - shares["exit"], 0.0)
            shares["plain"] = rest - shares["exit"] - shares["watching"]
            self.findings.append(Finding(shares["watching"], title, _WATCHING))
        self.findings += (
            replace(left, seconds=left.seconds * shares["exit"] / lost) for left in self._exits if lost
        )
        total = sum(shares.values())
        ranked = sorted(self.findings, key=lambda finding: -finding.seconds)
        costly = [finding for finding in ranked if finding.seconds > _LEAST_SHARE * total][:_MAX_FINDINGS]
        findings = [finding for finding in ranked if finding.is_notable or finding in costly]
        regions = sorted(self._regions, key=lambda region: -region.seconds)
        return Explanation(
            title, shares, self._samples, self._remark(total), findings, self._listings(whole), regions
        )

    def _remark(self, total: float) -> str:
        if self._hindrance:
            return f"Nothing was compiled: {self._hindrance}."
        if self._session.mode != "auto":
            return "Time outside native code is sampled only in the mode auto."
        if not self._regions and not self._samples and total < tiering.HOT_SECONDS:
            return "It was too brief to sample, or to repay compiling."
        return ""

    def _listings(self, whole: set[Text]) -> list[Listing]:
        """The cell, and then the other functions, costliest first."""
        first = dict.fromkeys(passage.text for passage in self.lines.listed if passage.text in whole)
        listings = [self._listing(text.name, text, range(1, len(text.lines) + 1)) for text in first]
        others = []
        for passage in self.lines.listed:
            if passage.text not in whole and passage.cell != "@dataclass":
                start, end = (passage.function or passage.trees[0]).lineno, passage.trees[-1].end_lineno or 0
                title = f"`{passage.name}`, from {passage.cell}" if passage.name else passage.cell
                others.append(
                    self._listing(title, passage.text, range(passage.shown(start), passage.shown(end) + 1))
                )
        head = others[:1] if not whole else []
        rest = sorted(others[len(head) :], key=lambda listing: -sum(row.seconds for row in listing.rows))
        return listings + head + rest

    def _listing(self, title: str, text: Text, numbers: range) -> Listing:
        marked, rows, previous = self.lines.by_text.get(text, {}), [], None
        for number in numbers:
            line = marked.get(number, Line())
            typed = ", ".join(f"{name}: {types.show(type_)}" for name, type_ in line.types.items())
            # A reason that goes on holding is given once.
            repeats = line.mark == "plain" and line.notes == previous
            notes = [] if repeats else line.notes
            rows.append(Row(number, text.lines[number - 1], line.mark, line.seconds, typed, notes))
            previous = line.notes if line.mark else previous
        return Listing(title, rows)


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
