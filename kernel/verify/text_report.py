"""The verdicts for a terminal: a table, and a short diff of each cell that differs."""

from collections import Counter
from collections.abc import Iterator

from cellgraph.kernel.verify.compare import Outcome
from cellgraph.kernel.verify.remarks import about_cell, about_notebook, clip, tally, times
from cellgraph.kernel.verify.runner import OURS, STOCK

_TITLE_WIDTH = 44


def format_notebook(outcome: Outcome) -> str:
    sections = [_table(outcome), *map(about_cell, outcome.comparisons), about_notebook(outcome)]
    return "\n\n".join(filter(None, ("\n".join(section) for section in sections)))


def format_overview(outcomes: list[Outcome]) -> str:
    rows = [_row("", outcome.verdict, *times(*outcome.seconds), str(outcome.path)) for outcome in outcomes]
    counts = Counter(outcome.verdict for outcome in outcomes)
    heading = _row("", "result", STOCK, OURS, "speed-up", "")
    return "\n".join([heading, *rows, "", f"{len(outcomes)} notebooks: {tally(counts)}"])


def _table(outcome: Outcome) -> Iterator[str]:
    if not outcome.comparisons:
        return
    yield _row("cell", "result", STOCK, OURS, "speed-up", "")
    for comparison in outcome.comparisons:
        title = clip(comparison.cell.title, _TITLE_WIDTH)
        yield _row(str(comparison.cell.number), comparison.verdict, *times(*comparison.seconds), title)
    yield _row("total", "", *times(*outcome.seconds), "")


def _row(cell: str, result: str, stock: str, ours: str, ratio: str, title: str) -> str:
    return f"{cell:>5}  {result:<12}  {stock:>10}  {ours:>10}  {ratio:>8}  {title}".rstrip()
