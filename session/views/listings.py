"""Graphs as highlighted text, and the difference between two stages."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence

from . import markup
from .markup import Shown
from .stages import Section, text_of

#: Past this many lines, common ones are not used to align the two sides, which could take very long.
_CAREFUL_LINES = 600


def listing_of(sections: Sequence[Section]) -> Shown:
    parts = (markup.listing(s.title, markup.highlighted(s.code, s.stage)) for s in sections)
    return Shown(text_of(sections), markup.page("".join(parts)))


def difference_of(before: Sequence[Section], after: Sequence[Section]) -> Shown:
    """All of both, with each line marked as removed, added or kept. A kept line reads as it does after."""
    stages = [side[0].stage for side in (before, after)]
    texts = [text_of(side) for side in (before, after)]
    old, new = (text.split("\n") for text in texts)
    old_html, new_html = map(markup.highlighted, texts, stages)
    keys = [list(map(_essence, lines)) for lines in (old, new)]
    matcher = difflib.SequenceMatcher(None, keys[0], keys[1], autojunk=len(new) > _CAREFUL_LINES)
    rows: list[tuple[str, str, str]] = []
    for action, old_start, old_end, start, end in matcher.get_opcodes():
        if action != "equal":
            rows += (("-", old[n], old_html[n]) for n in range(old_start, old_end))
        rows += ((" " if action == "equal" else "+", new[n], new_html[n]) for n in range(start, end))
    signs = [sign for sign, _, _ in rows]
    title = f"from {stages[0]} to {stages[1]}: {signs.count('-')} lines removed, {signs.count('+')} added"
    classes = {"-": "cg-removed", "+": "cg-added", " ": "cg-kept"}
    html = [f'<span class="{classes[sign]}">{sign} {line}</span>' for sign, _, line in rows]
    text = "\n".join([f"# {title}", *(f"{sign} {line}".rstrip() for sign, line, _ in rows)])
    return Shown(text, markup.page(markup.listing(title, html)))


def _essence(line: str) -> str:
    """Numbers, types and depth change from stage to stage where the operation does not."""
    untyped = re.sub(r"(%[\w.]+): [^=%#]+?(?= =|, %|\):?$)", r"\1", line.strip())
    return re.sub(r"%([\w.]+?\.)?\d+\b", lambda found: "%" + (found[1] or ".")[:-1], untyped)
