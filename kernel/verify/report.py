"""Present the verdicts: a table, a short diff of each differing cell, and an exit status."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence

from cellgraph.kernel.verify.compare import Comparison, Verdict
from cellgraph.kernel.verify.runner import OURS, STOCK, CellRun

_TITLE_WIDTH = 44
_DIFF_WIDTH = 160
_LINES_PER_SIDE = 6
_DIFF_WINDOW = 200  # difflib is quadratic, and only the first differences are shown.


def exit_status(comparisons: list[Comparison]) -> int:
    verdicts = {comparison.verdict for comparison in comparisons}
    if Verdict.DIFFERENT in verdicts:
        return 1
    return 2 if Verdict.NOT_RUN in verdicts else 0


def format_report(comparisons: list[Comparison]) -> str:
    if not comparisons:
        return "The notebook has no code to run."
    sections = [_table(comparisons), *map(_details, comparisons), _summary(comparisons)]
    return "\n\n".join(filter(None, ("\n".join(section) for section in sections)))


def _table(comparisons: list[Comparison]) -> Iterator[str]:
    yield _row("cell", "result", STOCK, OURS, "speed-up", "")
    stock_total = our_total = 0.0
    for comparison in comparisons:
        stock, ours = _seconds(comparison.stock), _seconds(comparison.ours)
        title = _clip(comparison.cell.title, _TITLE_WIDTH)
        yield _row(str(comparison.cell.number), comparison.verdict, *_times(stock, ours), title)
        if stock and ours:
            stock_total += stock
            our_total += ours
    yield _row("total", "", *_times(stock_total, our_total), "")


def _row(cell: str, result: str, stock: str, ours: str, ratio: str, title: str) -> str:
    return f"{cell:>5}  {result:<9}  {stock:>10}  {ours:>10}  {ratio:>8}  {title}".rstrip()


def _seconds(run: CellRun | None) -> float | None:
    return run.seconds if run and not run.halt else None


def _times(stock: float | None, ours: float | None) -> tuple[str, str, str]:
    return (
        f"{stock:.3f} s" if stock else "-",
        f"{ours:.3f} s" if ours else "-",
        f"{stock / ours:.1f}x" if stock and ours else "-",
    )


def _details(comparison: Comparison) -> Iterator[str]:
    cell, stock, ours = f"cell {comparison.cell.number}", comparison.stock, comparison.ours
    if stock and stock.halt:
        yield f"{cell}: the {STOCK} kernel {stock.halt}"
    elif ours and ours.halt:
        yield f"{cell}: the {OURS} kernel {ours.halt}"
    elif stock and ours and stock.lines != ours.lines:
        yield f"{cell} differs (- {STOCK}, + {OURS}):"
        yield from (f"  {line}" for line in _diff(stock.lines, ours.lines))
    elif stock and ours and stock.error_name:
        # Failing alike, for want of a package say, shows little about the cell.
        yield f"{cell} raises {stock.error_name} on both kernels"


def _diff(stock: list[str], ours: list[str]) -> Iterator[str]:
    first = _shared_start(stock, ours)
    stock, ours = stock[first : first + _DIFF_WINDOW], ours[first : first + _DIFF_WINDOW]
    removed: list[str] = []
    added: list[str] = []
    for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(a=stock, b=ours).get_opcodes():
        if tag != "equal":
            removed += stock[old_start:old_end]
            added += ours[new_start:new_end]
    for sign, lines, others in (("-", removed, added), ("+", added, removed)):
        for index, line in enumerate(lines[:_LINES_PER_SIDE]):
            yield f"{sign} {_excerpt(line, others[index] if index < len(others) else '')}"
        if len(lines) > _LINES_PER_SIDE:
            yield f"{sign} ..."


def _excerpt(line: str, other: str) -> str:
    """The part of a long line in which it departs from `other`."""
    shared = _shared_start(line, other)
    if shared > _DIFF_WIDTH * 3 // 4:
        line = "..." + line[shared - _DIFF_WIDTH // 4 :]
    return _clip(line, _DIFF_WIDTH)


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _clip(text: str, width: int) -> str:
    # Escaped, so that a notebook's control characters show as differences and leave the terminal alone.
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 3] + "..."


def _summary(comparisons: list[Comparison]) -> Iterator[str]:
    counts = Counter(comparison.verdict for comparison in comparisons)
    yield ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
    if any(c.verdict is Verdict.DIFFERENT and c.ours and not c.ours.halt for c in comparisons):
        yield "Clocks and unseeded random numbers always differ. Tag a cell skip-verify to leave it out."
