"""An explanation as plain text and as HTML."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from html import escape

from ..views import markup
from ..views.markup import Shown
from .explanation import Explanation, Finding, Listing, RegionRow

_WIDTH = 100
_SHARES = {
    "native": "native",
    "library": "in libraries",
    "host": "in Python",
    "compiling": "compiling",
    "exit": "after exits",
    "watching": "profiling",
    "plain": "other",
}
_REGION_HEADINGS = ("region", "entries", "time", "compile time", "crossings", "exits")


def render(explanation: Explanation) -> Shown:
    return Shown("\n".join(_text(explanation)), markup.page("".join(_html(explanation))))


def _cost(seconds: float) -> str:
    """Blank where nothing was measured."""
    return _duration(seconds) if seconds else ""


def _duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.2f} s" if seconds < 100 else f"{seconds:.0f} s"
    if seconds >= 0.00995:
        return f"{seconds * 1e3:.0f} ms"
    return f"{seconds * 1e3:.2g} ms" if seconds >= 1e-4 else "<0.1 ms"


def _headline(explanation: Explanation) -> str:
    if not explanation.seconds:
        return f"{explanation.title} has no measured time of its own"
    return f"{explanation.title} took {_duration(explanation.seconds)}"


def _shares(explanation: Explanation) -> list[tuple[str, float, str]]:
    """Each kind that took any of the time, its share, and words for that. The largest is first."""
    shares = (
        (kind, seconds / explanation.seconds) for kind, seconds in explanation.shares.items() if seconds
    )
    ranked = [pair for pair in sorted(shares, key=lambda pair: -pair[1]) if pair[1] >= 0.005]
    if [kind for kind, _ in ranked] == ["plain"]:
        return []
    return [(kind, share, f"{share:.0%} {_SHARES[kind]}") for kind, share in ranked]


def _footnote(explanation: Explanation) -> str:
    if not explanation.samples or not (explanation.shares.get("library") or explanation.shares.get("host")):
        return ""
    samples = f"{explanation.samples:,} sample" + "s" * (explanation.samples > 1)
    return f"Times in libraries and in Python are estimates, from {samples}."


def _with_new_advice(findings: list[Finding]) -> Iterator[tuple[Finding, str]]:
    given = set()
    for finding in findings:
        yield finding, "" if finding.cause.advice in given else finding.cause.advice
        given.add(finding.cause.advice)


def _figures(region: RegionRow) -> tuple[str, ...]:
    times = map(_duration, (region.seconds, region.compile_seconds))
    return f"{region.entries:,}", *times, str(region.crossings), f"{region.exits:,}"


def _mark(mark: str) -> str:
    return "host" if mark == "plain" else mark


def _text(explanation: Explanation) -> Iterator[str]:
    shares = ", ".join(words for _, _, words in _shares(explanation))
    yield _headline(explanation) + f": {shares}" * bool(shares)
    yield from filter(None, [explanation.remark])
    yield from [""] * bool(explanation.findings)
    for finding, advice in _with_new_advice(explanation.findings):
        yield _wrapped(f"{finding.where}: {finding.cause.text}", f"{_cost(finding.seconds):>8}  ")
        yield from (_wrapped(detail, " " * 10 + "- ") for detail in finding.details)
        yield from [_wrapped(advice, " " * 10)] * bool(advice)
    for listing in explanation.listings:
        yield from ("", listing.title)
        for row in listing.rows:
            head = f"{row.number:>4} {_mark(row.mark):<7} {_cost(row.seconds):>7} | "
            yield (head + row.code + f"  # {row.types}" * bool(row.types)).rstrip()
            margin = " " * (len(head) - 2) + "| " + " " * (len(row.code) - len(row.code.lstrip()))
            yield from (f"{margin}^ {note}" for note in row.notes)
    if explanation.regions:
        rows = [_REGION_HEADINGS, *((region.what, *_figures(region)) for region in explanation.regions)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield ""
        for (what, *figures), note in zip(rows, ["", *(r.note for r in explanation.regions)], strict=True):
            yield "  ".join([what.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
            yield from [f"  {note}"] * bool(note)
    if footnote := _footnote(explanation):
        yield from ("", footnote)


def _wrapped(text: str, head: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=head,
        subsequent_indent=" " * len(head),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _prose(text: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", escape(text))


def _html(explanation: Explanation) -> Iterator[str]:
    shares = _shares(explanation)
    badges = " ".join(markup.badge(kind, words) for kind, _, words in shares)
    yield f"<p><b>{_prose(_headline(explanation))}</b> &ensp;{badges}</p>"
    if shares:
        parts = (f'<span class="cg-{kind}" style="flex:{share:.3f}"></span>' for kind, share, _ in shares)
        yield f'<div class="cg-bar">{"".join(parts)}</div>'
    if explanation.remark:
        yield f"<p>{_prose(explanation.remark)}</p>"
    yield '<table class="cg-findings">'
    for finding, advice in _with_new_advice(explanation.findings):
        more = [f"<br>&bull; {_prose(detail)}" for detail in finding.details]
        more += [f'<br><span class="cg-dim">{_prose(advice)}</span>'] * bool(advice)
        yield (
            f'<tr><td class="cg-figure"><b>{escape(_cost(finding.seconds))}</b></td>'
            f'<td class="cg-dim cg-unbroken">{escape(finding.where)}</td>'
            f"<td>{_prose(finding.cause.text)}{''.join(more)}</td></tr>"
        )
    yield "</table>"
    yield from map(_listing_html, explanation.listings)
    if explanation.regions:
        what, *figures = _REGION_HEADINGS
        yield f'<table class="cg-table"><tr><th>{what}</th>'
        yield "".join(f'<th class="cg-figure">{heading}</th>' for heading in figures) + "<th></th></tr>"
        for region in explanation.regions:
            cells = "".join(f'<td class="cg-figure">{escape(figure)}</td>' for figure in _figures(region))
            yield f"<tr><td>{_prose(region.what)}</td>{cells}"
            yield f'<td class="cg-dim">{_prose(region.note)}</td></tr>'
        yield "</table>"
    if footnote := _footnote(explanation):
        yield f'<p class="cg-dim">{footnote}</p>'


def _listing_html(listing: Listing) -> str:
    html = ""
    code = markup.highlighted("\n".join(row.code for row in listing.rows))
    for row, line in zip(listing.rows, code, strict=False):
        typed = f'<code><span class="cg-t">{escape(row.types)}</span></code> &ensp;' * bool(row.types)
        notes = "<br>".join(map(_prose, row.notes))
        notes = f'{typed}<span class="cg-{"w" if row.mark == "host" else "dim"}">{notes}</span>'
        html += (
            f'<tr><td class="cg-figure cg-dim">{row.number}</td>'
            f"<td>{markup.badge(row.mark, _mark(row.mark)) if row.mark else ''}</td>"
            f'<td class="cg-figure">{escape(_cost(row.seconds))}</td>'
            f'<td class="cg-code">{line}</td><td class="cg-notes">{notes}</td></tr>'
        )
    title = f'<div class="cg-title">{_prose(listing.title)}</div>'
    return f'{title}<div class="cg-scroll"><table>{html}</table></div>'
