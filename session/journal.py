"""What happened while a cell ran, for `%explain`. Cold code pays for this, so it has only raw facts."""

from __future__ import annotations

import ast
import time
import weakref
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..compiler.native.emit import Exit
    from ..compiler.passes.pipeline import Program
    from .definition import Definition
    from .hot_spot import HotSpot
    from .region import Region
    from .stacks import Stack

#: The file name under which `%timeit` compiles the function that it wraps its statement in.
TIMEIT_FILE = "<magic-timeit>"
#: These only ask about other code, or compile their own, which is recorded in their place.
WRAPPING_MAGICS = ("explain", "graph", "time", "timeit", "capture")
#: The different stacks that are remembered from earlier cells.
_MAX_STACKS = 4000
#: A cell may run any number of others, as `%run` does. Past this many statements, it keeps of theirs only
#: those with a definition, since syntax trees are large and the collector would search them all.
_KEPT_STATEMENTS = 100


@dataclass(slots=True)
class Statement:
    filename: str
    tree: ast.mod
    #: None if it defines nothing, and has no loop or call that is worth watching.
    definition: Definition | None = None
    #: Whether it could not take long enough to be worth watching.
    is_brief: bool = False


#: Keeps the place of a statement, since samples know the others by their positions.
FORGOTTEN = Statement("", ast.Module([], []))


class Quotation(NamedTuple):
    """Where the user wrote code that a magic compiled under a name of its own."""

    lines: Sequence[str]
    #: Add this to a line number in the code to get the one in `lines`.
    shift: int


class Tally(NamedTuple):
    entries: int = 0
    seconds: float = 0.0
    seconds_lost: float = 0.0
    exits: dict[Exit, int] = {}  # noqa: RUF012 - It is never changed.

    @classmethod
    def of(cls, region: Region) -> Tally:
        return cls(region.entries, region.seconds, region.seconds_after_exits, dict(region.exits))

    def since(self, earlier: Tally) -> Tally:
        return Tally(
            self.entries - earlier.entries,
            self.seconds - earlier.seconds,
            self.seconds_lost - earlier.seconds_lost,
            Counter(self.exits) - Counter(earlier.exits),
        )


class Attempt(NamedTuple):
    """One try at compiling a place."""

    #: The serial number of the `CellRun`.
    run: int
    #: How long the user's code waited for it.
    seconds: float
    program: Program | None
    succeeded: bool
    #: That of the region before it, and how that region had exited if that is why it was replaced.
    earlier: Program | None
    exits: dict[Exit, int]


class Sampled:
    """The time and the number of samples for each stack. The sampler's thread adds to it."""

    def __init__(self) -> None:
        self.stacks: dict[Stack, tuple[float, int]] = {}

    def add(self, stack: Stack, seconds: float) -> None:
        before, count = self.stacks.pop(stack, (0.0, 0))
        self.stacks[stack] = before + seconds, count + 1
        if len(self.stacks) > _MAX_STACKS:
            del self.stacks[next(iter(self.stacks))]


class CellRun:
    def __init__(self, serial: int, spots: Iterable[HotSpot], hindrance: str) -> None:
        self.serial = serial
        #: Why nothing could be compiled in it; empty if something could.
        self.hindrance = hindrance
        self.before = {region: Tally.of(region) for spot in spots for region in spot.regions}
        self.statements: list[Statement] = []
        self.sampled = Sampled()
        self.started = time.perf_counter()
        self.ended: float | None = None

    @property
    def seconds(self) -> float:
        return (self.ended or time.perf_counter()) - self.started

    def tally(self, region: Region) -> Tally:
        """What the region has done since the cell began."""
        if region not in self.before and region.made_in != self.serial:
            return Tally()
        return Tally.of(region).since(self.before.get(region, Tally()))


class Journal:
    def __init__(self) -> None:
        self.run = CellRun(0, (), "")
        #: Of all cells so far.
        self.sampled = Sampled()
        self.quotations: weakref.WeakKeyDictionary[ast.mod, Quotation] = weakref.WeakKeyDictionary()

    def begin_cell(self, spots: Iterable[HotSpot], hindrance: str) -> None:
        self.run = CellRun(self.run.serial + 1, spots, hindrance)

    def end_cell(self) -> None:
        self.run.ended = time.perf_counter()

    def note_statement(
        self, filename: str, tree: ast.mod, definition: Definition | None = None, is_brief: bool = False
    ) -> None:
        statements = self.run.statements
        if len(statements) < _KEPT_STATEMENTS or definition or filename == statements[0].filename:
            statements.append(Statement(filename, tree, definition, is_brief))
        else:
            statements.append(FORGOTTEN)

    def note_sample(self, stack: Stack, seconds: float) -> None:
        if self.run.ended is not None:
            return  # The cell ended while the sampler waited for the GIL.
        self.run.sampled.add(stack, seconds)
        self.sampled.add(stack._replace(statements=0), seconds)
