"""Nested boxes and arrows, made small enough to read and laid out by Graphviz."""

from __future__ import annotations

import itertools
import math
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .requests import CannotShow

#: A picture with more than these is collapsed.
MAX_ITEMS, MAX_EDGES = 150, 400
_LAYOUT_SECONDS = 30
_LABEL_LENGTH, _HEADING_LENGTH, _FONT_POINTS = 64, 128, 10
#: Boxes at these depths stay open, so that a region and its loop are never one item.
_OPEN_DEPTH = 2
#: Stroke and fill, for where the picture is seen without the style sheet.
_COLOURS = {
    "native": ("#1fa35c", "#d9f2e4"),
    "fused": ("#2b8ae6", "#dbebfb"),
    "inlined": ("#9a6bf0", "#ece3fc"),
    "host": ("#e8820c", "#fce8d1"),
    "exit": ("#e5484d", "#fadcdd"),
    "stale": ("#e5484d", "#fadcdd"),
}
_GREY = "#888888", "#eeeeee"
# Another process, because Graphviz cannot be interrupted, and its font libraries write to stderr.
_LAYOUT = (
    "import sys, pygraphviz;"
    "graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode());"
    "sys.stdout.buffer.write(graph.draw(format='svg', prog='dot'))"
)


@dataclass(eq=False)
class Item:
    lines: list[str]
    kind: str


@dataclass(eq=False)
class Box:
    label: str
    kind: str
    parts: list[Item | Box] = field(default_factory=list)


class Edge(NamedTuple):
    source: Item
    target: Item
    #: "flow", "control" or "inlined".
    kind: str = "flow"


class Drawing(NamedTuple):
    svg: str
    #: Says so if it was collapsed.
    note: str


def draw(root: Box, edges: list[Edge], noun: str, direction: str = "TB") -> Drawing:
    """`noun` is what the items are."""
    count = sum(1 for _ in _items(root))
    by_depth = ((depth, count) for depth in range(max(_depth(root), _OPEN_DEPTH), _OPEN_DEPTH - 1, -1))
    for depth, width in (*by_depth, *((_OPEN_DEPTH, 2**power) for power in range(6, 0, -1))):
        homes: dict[Item, Item] = {}
        reduced = _reduced(root, depth, width, homes, noun)
        moved = ((Edge(homes[e.source], homes[e.target], e.kind), e.source is e.target) for e in edges)
        kept = list(dict.fromkeys(e for e, was_loop in moved if was_loop or e.source is not e.target))
        if len(set(homes.values())) <= MAX_ITEMS and len(kept) <= MAX_EDGES:
            break
    is_whole = all(item is home for item, home in homes.items())
    note = "" if is_whole else f"Collapsed: the whole has {count:,} {noun} and {len(edges):,} arrows."
    return Drawing(_laid_out(_dot(reduced, kept, direction)), note)


def _items(part: Item | Box) -> Iterator[Item]:
    if isinstance(part, Item):
        yield part
    else:
        for inner in part.parts:
            yield from _items(inner)


def _depth(box: Box) -> int:
    return max((1 + _depth(part) for part in box.parts if isinstance(part, Box)), default=0)


def _reduced(box: Box, depth: int, width: int, homes: dict[Item, Item], noun: str) -> Box:
    """With boxes past `depth` closed, and at most `width` parts in each. `homes` says where items went."""
    size, reduced = math.ceil(len(box.parts) / max(width, 1)) or 1, Box(box.label, box.kind)
    for start in range(0, len(box.parts), size):
        first, *others = run = box.parts[start : start + size]
        if not others and isinstance(first, Item):
            homes[first] = first
            reduced.parts.append(first)
        elif not others and isinstance(first, Box) and depth:
            reduced.parts.append(_reduced(first, depth - 1, width, homes, noun))
        elif inside := [item for part in run for item in _items(part)]:
            kinds = {item.kind for item in inside}
            kind = next((kind for kind in ("host", "stale", "fused", "native") if kind in kinds), "plain")
            label = first.label if isinstance(first, Box) else first.lines[0]
            reduced.parts.append(folded := Item([label, f"… {len(inside)} {noun} in all"], kind))
            homes.update(dict.fromkeys(inside, folded))
    return reduced


def _clipped(line: str, length: int = _LABEL_LENGTH) -> str:
    line = "".join(letter if letter.isprintable() else "\ufffd" for letter in line)
    return line if len(line) <= length else line[: length - 1] + "…"


def _quoted(lines: list[str], length: int = _LABEL_LENGTH) -> str:
    """Graphviz reads backslashes and character entities inside a string."""
    escaped = (re.sub(r'["\\]', r"\\\g<0>", _clipped(line, length)).replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _dot(root: Box, edges: list[Edge], direction: str) -> str:
    names, serial = {item: f"n{n}" for n, item in enumerate(_items(root))}, itertools.count()

    def written(part: Item | Box) -> str:
        stroke, fill = _COLOURS.get(part.kind, _GREY)
        look = f'class="cg-{part.kind}" color="{stroke}"'
        if isinstance(part, Box):
            inside, label = "\n".join(map(written, part.parts)), _quoted([part.label], _HEADING_LENGTH)
            return f"subgraph cluster{next(serial)} {{ graph [{look} label={label}]\n{inside}}}"
        # The browser's font is not the one that Graphviz measures, if it finds any.
        inches = (0.62 * _FONT_POINTS * max(len(_clipped(line)) for line in part.lines) + 12) / 72
        return f'{names[part]} [{look} fillcolor="{fill}" width={inches:.2f} label={_quoted(part.lines)}]'

    looks = {
        "flow": "",
        "control": "style=dotted",
        "inlined": 'color="#9a6bf0" penwidth=2',
    }
    font = f"fontname=monospace fontsize={_FONT_POINTS}"
    return "\n".join(
        [
            f"digraph cellgraph {{ graph [{font} rankdir={direction} style=rounded labeljust=l",
            # Several graphs go one under another.
            "nodesep=0.16 "
            + ("ranksep=0.24 pack=12 packmode=array_lu1]" if direction == "TB" else "ranksep=0.6]"),
            f'node [{font} shape=box style="rounded,filled" height=0.26 margin="0.06,0.03"]',
            f'edge [color="{_GREY[0]}" arrowsize=0.55]',
            *map(written, root.parts),
            *(f"{names[edge.source]} -> {names[edge.target]} [{looks[edge.kind]}]" for edge in edges),
            "}",
        ]
    )


def _laid_out(dot: str) -> str:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _LAYOUT],
            input=dot.encode(),
            capture_output=True,
            timeout=_LAYOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise CannotShow(f"Graphviz did not lay the picture out in {_LAYOUT_SECONDS} s") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CannotShow(f"Graphviz failed: {complaint or f'exit status {done.returncode}'}")
    svg = done.stdout.decode().replace("&#45;", "-")
    # The titles would show Graphviz's own names as tooltips, and the ids would repeat on a page.
    return re.sub(r'<!--.*?-->\n?|<title>.*?</title>\n?|(?<=<g) id="\w+"', "", svg[svg.index("<svg") :])
