"""What every form of the report says of a cell or a notebook, beyond its verdict."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence

from cellgraph.kernel.verify.compare import Comparison, Outcome, Verdict
from cellgraph.kernel.verify.runner import OURS, STOCK

_DIFF_WIDTH = 160
_LINES_PER_SIDE = 6
_DIFF_WINDOW = 200  # difflib is quadratic, and only the first differences are shown.


def times(stock: float | None, ours: float | None) -> tuple[str, str, str]:
    return (
        f"{stock:.3f} s" if stock else "-",
        f"{ours:.3f} s" if ours else "-",
        f"{stock / ours:.1f}x" if stock and ours else "-",
    )


def tally(counts: Counter[Verdict]) -> str:
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])


def about_cell(comparison: Comparison) -> Iterator[str]:
    cell, stock, ours = f"cell {comparison.cell.number}", comparison.stock, comparison.ours
    stock_lines, stock_lines_again, our_lines = comparison.shown
    if stock and stock.halt:
        yield f"{cell}: the {STOCK} kernel {stock.halt}"
    elif ours and ours.halt:
        yield f"{cell}: the {OURS} kernel {ours.halt}"
    elif comparison.verdict is Verdict.DIFFERENT:
        yield f"{cell} differs (- {STOCK}, + {OURS}):"
        yield from (f"  {line}" for line in _diff(stock_lines, our_lines))
    elif comparison.verdict is Verdict.UNREPEATABLE:
        yield f"{cell} cannot be compared, since {STOCK} does not repeat it (- first run, + second):"
        yield from (f"  {line}" for line in _diff(stock_lines, stock_lines_again))
    elif stock and ours and stock.error_name:
        # Failing alike, for want of a package say, shows little about the cell.
        yield f"{cell} raises {stock.error_name} on both kernels"


def about_notebook(outcome: Outcome) -> Iterator[str]:
    yield tally(outcome.counts) or "The notebook has no code to run."
    if outcome.counts[Verdict.UNREPEATABLE]:
        yield "Use --seed if the notebook draws random numbers. Tag a cell skip-verify to leave it out."
    if outcome.report and outcome.report["unsupported"]:
        yield f"Nothing was compiled: {outcome.report['unsupported']}"
    if outcome.report and outcome.report["errors"]:
        yield "The compiler met a bug of its own and left that code to CPython. --json has the traceback."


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
    return clip(line, _DIFF_WIDTH)


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def clip(text: str, width: int) -> str:
    # Escaped, so that a notebook's control characters show as differences and leave the terminal alone.
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 3] + "..."
