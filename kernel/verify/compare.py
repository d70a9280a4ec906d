"""Run a notebook on both kernels and give each cell a verdict."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cellgraph.kernel.verify.errors import CannotVerify
from cellgraph.kernel.verify.noise import mask_own_timings
from cellgraph.kernel.verify.notebook import Cell, read_cells
from cellgraph.kernel.verify.runner import OURS, STOCK, CellRun, start_kernel


class Verdict(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    UNREPEATABLE = "unrepeatable"  # Two runs on the stock kernel disagree.
    SKIPPED = "skipped"
    NOT_RUN = "not run"  # A kernel halted before there were two results.


@dataclass(frozen=True)
class Settings:
    timeout: float
    seed: int | None = None


@dataclass(frozen=True)
class Comparison:
    cell: Cell
    stock: CellRun | None
    ours: CellRun | None
    stock_again: CellRun | None = None

    @cached_property
    def shown(self) -> tuple[list[str], list[str], list[str]]:
        """The output of stock, of stock's second run (the first, if there was none), and of ours."""
        stock, ours = (run.lines if run else [] for run in (self.stock, self.ours))
        if self.stock_again is None or self.stock_again.halt:
            return stock, stock, ours
        return mask_own_timings(stock, self.stock_again.lines, ours)

    @property
    def verdict(self) -> Verdict:
        if not self.cell.source:
            return Verdict.SKIPPED
        if self.stock is None or self.ours is None:
            return Verdict.NOT_RUN
        if self.ours.halt:
            return Verdict.DIFFERENT
        stock, stock_again, ours = self.shown
        if ours == stock:
            return Verdict.SAME
        return Verdict.DIFFERENT if stock == stock_again else Verdict.UNREPEATABLE

    @property
    def seconds(self) -> tuple[float | None, float | None]:
        """The times of stock and of ours, for those that finished."""
        stock, ours = (run.seconds if run and not run.halt else None for run in (self.stock, self.ours))
        return stock, ours


@dataclass(frozen=True)
class Outcome:
    """What came of one notebook."""

    path: Path
    comparisons: list[Comparison] = field(default_factory=list)
    report: dict[str, Any] | None = None  # `cellgraph.report()` after the last cell.
    problem: str | None = None  # Why nothing was compared.

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(comparison.verdict for comparison in self.comparisons)

    @property
    def verdict(self) -> Verdict:
        if self.problem:
            return Verdict.NOT_RUN
        gravest_first = (Verdict.DIFFERENT, Verdict.NOT_RUN, Verdict.UNREPEATABLE)
        return next(filter(self.counts.get, gravest_first), Verdict.SAME)

    @property
    def seconds(self) -> tuple[float, float]:
        """Totals over the cells that both kernels finished."""
        pairs = [(stock, ours) for stock, ours in (c.seconds for c in self.comparisons) if stock and ours]
        return sum(stock for stock, _ in pairs), sum(ours for _, ours in pairs)


def exit_status(outcomes: list[Outcome]) -> int:
    verdicts = {outcome.verdict for outcome in outcomes}
    if Verdict.DIFFERENT in verdicts:
        return 1
    return 0 if verdicts <= {Verdict.SAME} else 2


def compare_notebook(path: Path, settings: Settings) -> Outcome:
    try:
        return _compare(path, settings)
    except CannotVerify as error:
        return Outcome(path, problem=str(error))


def _compare(path: Path, settings: Settings) -> Outcome:
    cells = read_cells(path)
    folder = path.absolute().parent
    # One whole run after the other: taking turns would let each kernel trip over the other's files.
    stock, _ = _run(STOCK, [cell for cell in cells if cell.source], folder, settings)
    ours, report = _run(OURS, [cell for cell, run in stock.items() if not run.halt], folder, settings)
    comparisons = [Comparison(cell, stock.get(cell), ours.get(cell)) for cell in cells]
    in_doubt = [cell.number for cell, run in ours.items() if not run.halt and run.lines != stock[cell].lines]
    if in_doubt:
        again, _ = _run(STOCK, [cell for cell in stock if cell.number <= in_doubt[-1]], folder, settings)
        comparisons = [replace(each, stock_again=again.get(each.cell)) for each in comparisons]
    return Outcome(path, comparisons, report)


def _run(
    name: str, cells: list[Cell], folder: Path, settings: Settings
) -> tuple[dict[Cell, CellRun], dict[str, Any] | None]:
    runs: dict[Cell, CellRun] = {}
    if not cells:
        return runs, None
    with (
        tqdm(total=len(cells), desc=name, unit="cell", leave=False) as progress,
        start_kernel(name, folder) as kernel,
    ):
        if settings.seed is not None:
            kernel.seed(settings.seed)
        for cell in cells:
            runs[cell] = kernel.run(cell.source, settings.timeout)
            if runs[cell].halt:
                return runs, None
            progress.update()
        return runs, kernel.report() if name == OURS else None
