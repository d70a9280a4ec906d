"""Rewrites the lines of a sweep so that they run sooner."""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Callable

from ..parsing import parse
from .flat import NAME, Var, substitute
from .lines import ANYTHING, Line

#: Fewer additions than this, or smaller arrays, do not repay a padded copy.
_LEAST_SHIFTS, _LEAST_ELEMENTS = 3, 64
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Name, ast.Constant, ast.expr_context)


def clear_temporaries(lines: list[Line]) -> list[str]:
    """End each round of a loop by clearing what it has set, or native code would carry that for its exits.

    Gives the variables that these lines set outside loops.
    """
    names = []
    for line in lines:
        inner = clear_temporaries(line.body or [])
        if inner and line.body and line.is_loop:
            line.body.append(Line(f"{' = '.join(inner)} = None"))
        else:
            names += [*inner, *filter(None, [line.target])]
    return names


def drop_copies(lines: list[Line], is_fresh: Callable[[str], bool]) -> list[Line]:
    """Read part of an adjoint in place, where all that is done with its copy comes before the next store."""
    kept = []
    for position, line in enumerate(lines):
        line.body = line.body and drop_copies(line.body, is_fresh)
        users = _early_users(line, lines[position + 1 :]) if line.copied else []
        if users and all(_only_reads(user, is_fresh) for user in users):
            for user in users:
                user.text = substitute(user.text, {line.target: line.text.removesuffix(".copy()")})
        else:
            kept.append(line)
    return kept


def _only_reads(line: Line, is_fresh: Callable[[str], bool]) -> bool:
    """Whether it gives none of its operands a second name."""
    return " += " in line.text or is_fresh(line.text if line.target else line.text.rpartition(" = ")[2])


def _early_users(copy: Line, following: list[Line]) -> list[Line]:
    """All of them, or none."""
    users, is_stale = [], False
    for line in following:
        if any(copy.target in other.names for other in line.walk()):
            if is_stale or line.body is not None or copy.target in line.changes:
                return []
            users.append(line)
        is_stale |= copy.copied in line.changes or ANYTHING in line.changes
    return users


class Gatherer:
    """A stencil's adjoint adds one array at several shifts. With zeros around it, one pass does all."""

    def __init__(self, adjoints: dict[str, Var], values: dict[str, Var], name: Callable[[str], str]) -> None:
        self._adjoints, self._values, self._name = adjoints, values, name
        #: What makes the padded arrays.
        self.preamble: list[Line] = []

    def run(self, lines: list[Line], in_loop: bool = False) -> list[Line]:
        result: list[Line] = []
        # Additions commute, so they wait here until something needs their totals or changes their terms.
        waiting: dict[tuple[str, str], list[Line]] = {}

        def flush() -> None:
            for (total, source), adds in waiting.items():
                gathered = len(adds) >= _LEAST_SHIFTS and self._gathered(total, source, adds, lines)
                result.extend(gathered or adds)
            waiting.clear()

        for line in lines:
            line.body = line.body and self.run(line.body, in_loop or line.is_loop)
            key = self._key(line) if in_loop else None
            totals = {total for total, _ in waiting}
            read = {name for adds in waiting.values() for add in adds for name in add.names} - totals
            needed = set(line.names) - {key and key[0]}
            if line.body is not None or needed & totals or read.intersection(line.changes):
                flush()
            (waiting.setdefault(key, []) if key else result).append(line)
        flush()
        return result

    def _key(self, line: Line) -> tuple[str, str] | None:
        """For `total[slices] += term`, where the term is a multiple of one other adjoint: those two."""
        place, adds, term = line.text.partition(" += ")
        if not adds or line.body is not None or (total := place.partition("[")[0]) not in self._adjoints:
            return None
        names = {found[0] for found in NAME.finditer(term)}
        sources = [
            name for name in names if name not in self._values or not self._values[name].kind.is_number
        ]
        if len(sources) != 1 or sources[0] == total or sources[0] not in self._adjoints:
            return None
        spans = self._spans(total, place)
        fits = spans is not None and tuple(map(len, spans)) == self._adjoints[sources[0]].kind.shape
        is_multiple = all(isinstance(node, _ARITHMETIC) for node in ast.walk(parse(term, mode="eval").body))
        return (total, sources[0]) if fits and is_multiple else None

    def _spans(self, total: str, place: str) -> list[range] | None:
        """The elements along each axis, if the subscript has only constant slices with no step."""
        shape, tree = self._adjoints[total].kind.shape, parse(place, mode="eval").body
        if not isinstance(tree, ast.Subscript) or not isinstance(tree.value, ast.Name) or None in shape:
            return None
        parts = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
        if NAME.search(place, len(total)) or not all(isinstance(x, ast.Slice) and not x.step for x in parts):
            return None
        bounds = [[x and ast.literal_eval(x) for x in (part.lower, part.upper)] for part in parts]  # type: ignore[attr-defined]
        pairs = itertools.zip_longest(shape, bounds, fillvalue=[None])
        return [range(extent)[slice(*limits)] for extent, limits in pairs]  # type: ignore[arg-type]

    def _gathered(self, total: str, source: str, adds: list[Line], block: list[Line]) -> list[Line] | None:
        whole: tuple[int, ...] = self._adjoints[total].kind.shape  # type: ignore[assignment]
        inner: tuple[int, ...] = self._adjoints[source].kind.shape  # type: ignore[assignment]
        if not _LEAST_ELEMENTS <= math.prod(whole) <= 1.5 * math.prod(inner):
            return None
        margins, padded = [n - m for n, m in zip(whole, inner, strict=True)], self._name("padded")

        def window(starts: list[int], extents: tuple[int, ...]) -> str:
            return f"{padded}[{', '.join(f'{a}:{a + n}' for a, n in zip(starts, extents, strict=True))}]"

        terms = []
        for line in adds:
            place, _, term = line.text.partition(" += ")
            starts = [
                n - span.start for n, span in zip(margins, self._spans(total, place) or (), strict=True)
            ]
            terms.append(f"({substitute(term, {source: window(starts, whole)})})")
        shape = tuple(n + margin for n, margin in zip(whole, margins, strict=True))
        self.preamble.append(Line(f"np.zeros({shape})", padded, changes=(padded,)))
        if scaling := self._scaling(source, adds, block):
            # The factor waits for the sum, so that the source is never made.
            line, array, factor = scaling
            line.text, line.target, line.changes = f"{window(margins, inner)} = {array}", "", (padded,)
            lines, terms = [], [f"({' + '.join(terms)}) * ({factor})"]
        else:
            lines = [Line(f"{window(margins, inner)} = {source}", changes=(padded,), where=adds[0].where)]
        return [
            *lines,
            Line(f"{total} = {' + '.join([total, *terms])}", changes=(total,), where=adds[0].where),
        ]

    def _scaling(self, source: str, adds: list[Line], block: list[Line]) -> tuple[Line, str, str] | None:
        """Where only `adds` read `source`, and it is an array times a number: its line, and those two."""
        readers = [other for line in block for other in line.walk() if source in other.names]
        made = [line for line in block if line.target == source]
        if len(made) != 1 or len(readers) != len(adds):
            return None
        tree = parse(made[0].text, mode="eval").body
        if not isinstance(tree, ast.BinOp) or not isinstance(tree.op, ast.Mult):
            return None
        array, factor = ast.unparse(tree.left), ast.unparse(tree.right)
        is_number = all(isinstance(node, _ARITHMETIC) for node in ast.walk(tree.right)) and all(
            name in self._values and self._values[name].kind.is_number for name, _ in NAME.findall(factor)
        )
        return (made[0], array, factor) if is_number else None
