"""The verdicts as one page that needs no other file and no script, with a bar for each cell's time."""

from collections import Counter
from collections.abc import Iterator
from html import escape

from cellgraph.kernel.verify.compare import Comparison, Outcome, Verdict
from cellgraph.kernel.verify.remarks import about_cell, about_notebook, clip, tally, times
from cellgraph.kernel.verify.runner import OURS, STOCK

_TITLE_WIDTH = 60
_HEAD = """\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>cellgraph verify</title>
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1d2228; --faint: #5c6670; --rule: #dde1e5;
  --panel: #f3f5f7; --stock: #98a2ad; --ours: #1f6fd0; --good: #1b7a3a; --bad: #c0262d; --doubt: #8f6000 }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171b; --ink: #e4e8ec; --faint: #9aa5b0; --rule: #30363d; --panel: #1e2329;
    --stock: #6d7783; --ours: #5aa5ff; --good: #5ccb7e; --bad: #ff7d80; --doubt: #e3b341 } }
body { background: var(--page); color: var(--ink); font: 15px/1.45 system-ui, sans-serif;
  max-width: 72em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em }
h2 { font-size: 1.1em; margin-top: 2.2em; overflow-wrap: anywhere }
a { color: var(--ours) }
section { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3em .6em; border-top: 1px solid var(--rule); text-align: right; white-space: nowrap }
th { color: var(--faint); font-weight: normal; border: 0 }
:is(th, td):is(:nth-child(2), :nth-child(3), :last-child) { text-align: left }
td:nth-child(2) { width: 34%; max-width: 0; min-width: 10em; overflow: hidden; text-overflow: ellipsis }
td:last-child { width: 28%; min-width: 8em }
code, pre { font: 13px/1.45 ui-monospace, monospace }
pre { background: var(--panel); padding: .7em 1em; overflow-x: auto }
.bar { display: block; height: 7px; min-width: 1px; margin: 2px 0; print-color-adjust: exact }
th .bar { display: inline-block; width: 1.2em }
.stock { background: var(--stock) }
.ours { background: var(--ours) }
.same { color: var(--good) }
.different { color: var(--bad); font-weight: bold }
.unrepeatable, .not-run { color: var(--doubt) }
.skipped { color: var(--faint) }
</style>
<h1>cellgraph verify</h1>"""
_LEGEND = f'<span class="bar stock"></span> {STOCK} &ensp;<span class="bar ours"></span> {OURS}'

Seconds = tuple[float | None, float | None]
Row = tuple[str, str, Verdict, Seconds]  # A number, a title in HTML, and the findings.


def format_html(outcomes: list[Outcome], seed: int | None) -> str:
    parts = [_HEAD]
    if seed is not None:
        parts.append(f"<p>Random numbers were seeded with {seed}.</p>")
    if len(outcomes) > 1:
        parts += _overview(outcomes)
    for number, outcome in enumerate(outcomes, 1):
        parts += _notebook(number, outcome)
    return "\n".join([*parts, "</html>\n"])


def _overview(outcomes: list[Outcome]) -> Iterator[str]:
    rows: list[Row] = [
        (str(number), f'<a href="#n{number}">{escape(str(each.path))}</a>', each.verdict, each.seconds)
        for number, each in enumerate(outcomes, 1)
    ]
    yield f"<p>{len(outcomes)} notebooks: {tally(Counter(each.verdict for each in outcomes))}</p>"
    yield from _chart("", "notebook", rows)


def _notebook(number: int, outcome: Outcome) -> Iterator[str]:
    yield f'<h2 id="n{number}">{escape(str(outcome.path))}</h2>'
    if outcome.problem:
        yield f"<pre>{escape(outcome.problem)}</pre>"
        return
    yield from (f"<p>{escape(line)}</p>" for line in about_notebook(outcome))
    if outcome.comparisons:
        total: Row = ("total", "", outcome.verdict, outcome.seconds)
        yield from _chart("cell", "first line", [*map(_cell_row, outcome.comparisons), total])
    for comparison in outcome.comparisons:
        if remarks := "\n".join(about_cell(comparison)):
            yield f"<pre>{escape(remarks)}</pre>"


def _cell_row(comparison: Comparison) -> Row:
    title = f"<code>{escape(clip(comparison.cell.title, _TITLE_WIDTH))}</code>"
    return str(comparison.cell.number), title, comparison.verdict, comparison.seconds


def _chart(number_heading: str, title_heading: str, rows: list[Row]) -> Iterator[str]:
    longest = max(time or 0 for *_, seconds in rows for time in seconds)
    headings = (number_heading, title_heading, "result", STOCK, OURS, "speed-up", _LEGEND)
    yield f"<section><table><tr>{''.join(f'<th>{heading}</th>' for heading in headings)}</tr>"
    for number, title, verdict, seconds in rows:
        bars = "".join(
            f'<span class="bar {kind}" style="width: {time / longest:.1%}"></span>'
            for kind, time in zip(("stock", "ours"), seconds, strict=True)
            if time
        )
        result = f'<span class="{verdict.replace(" ", "-")}">{verdict}</span>'
        fields = (number, title, result, *times(*seconds), bars)
        yield f"<tr>{''.join(f'<td>{field}</td>' for field in fields)}</tr>"
    yield "</table></section>"
