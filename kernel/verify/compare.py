"""Run a notebook on both kernels and give each cell a verdict."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from tqdm import tqdm

from cellgraph.kernel.verify.notebook import Cell, read_cells
from cellgraph.kernel.verify.runner import OURS, STOCK, CellRun, start_kernel


class Verdict(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    SKIPPED = "skipped"
    NOT_RUN = "not run"  # A kernel halted before there were two results.


@dataclass(frozen=True)
class Comparison:
    cell: Cell
    stock: CellRun | None
    ours: CellRun | None

    @property
    def verdict(self) -> Verdict:
        if not self.cell.source:
            return Verdict.SKIPPED
        if self.stock is None or self.ours is None:
            return Verdict.NOT_RUN
        return Verdict.DIFFERENT if self.ours.halt or self.ours.lines != self.stock.lines else Verdict.SAME


def compare_notebook(path: Path, timeout: float) -> list[Comparison]:
    cells = read_cells(path)
    folder = path.absolute().parent
    # One whole run after the other: taking turns would let each kernel trip over the other's files.
    stock = _run(STOCK, [cell for cell in cells if cell.source], folder, timeout)
    ours = _run(OURS, [cell for cell, run in stock.items() if not run.halt], folder, timeout)
    return [Comparison(cell, stock.get(cell), ours.get(cell)) for cell in cells]


def _run(name: str, cells: list[Cell], folder: Path, timeout: float) -> dict[Cell, CellRun]:
    runs: dict[Cell, CellRun] = {}
    if not cells:
        return runs
    with (
        tqdm(total=len(cells), desc=name, unit="cell", leave=False) as progress,
        start_kernel(name, folder) as kernel,
    ):
        for cell in cells:
            runs[cell] = kernel.run(cell.source, timeout)
            if runs[cell].halt:
                break
            progress.update()
    return runs
