"""The statements of a sweep, and their text.

A value that is used once is written into its use. A variable would keep an array from being fused away.
"""

from __future__ import annotations

import ast
import builtins
import keyword
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..parsing import parse
from .flat import NAME, substitute

_MAX_NESTED = 500
#: Stands for any variable.
ANYTHING = "*"


@dataclass
class Line:
    """`target = text`, or with no target any statement. One with a body is the head of that."""

    text: str
    target: str = ""
    #: The variables or arrays that it changes, other than by its first assignment to `target`.
    changes: tuple[str, ...] = ()
    body: list[Line] | None = None
    where: str = ""
    #: The adjoint of which `target` copies a part.
    copied: str = ""
    reads: set[str] = field(default_factory=set)

    @property
    def names(self) -> list[str]:
        return _names(self.text)

    @property
    def is_loop(self) -> bool:
        return self.text.startswith(("for ", "while "))

    def walk(self) -> Iterator[Line]:
        yield self
        for line in self.body or ():
            yield from line.walk()


def listed(texts: Iterable[str]) -> str:
    """The inside of a tuple of any length."""
    return "".join(f"{text}, " for text in texts)


def head(text: str, body: list[Line]) -> Line:
    return Line(text, changes=(ANYTHING,), body=body)


def assignment(pairs: Iterable[tuple[str, str]]) -> list[Line]:
    """All at once."""
    pairs = [(target, source) for target, source in pairs if target != source]
    targets = tuple(target for target, _ in pairs)
    if any(name in targets and name != target for target, source in pairs for name in _names(source)):
        return [Line(f"{', '.join(targets)} = {', '.join(source for _, source in pairs)}", changes=targets)]
    return [Line(f"{target} = {source}", changes=(target,)) for target, source in pairs]


def _names(text: str) -> list[str]:
    return [found[0] for found in NAME.finditer(text)]


def nested(lines: list[Line]) -> list[Line]:
    return _nested(lines, Counter(name for outer in lines for line in outer.walk() for name in line.names))


def _nested(lines: list[Line], uses: Counter[str]) -> list[Line]:
    pending: dict[str, Line] = {}
    absorbed: set[str] = set()
    for line in lines:
        line.reads = set(line.names)
        taken = {
            name: pending.pop(name) for name in line.reads if name in pending and name not in line.changes
        }
        if taken:
            line.text = substitute(line.text, {name: f"({other.text})" for name, other in taken.items()})
            line.reads = line.reads.union(*(other.reads for other in taken.values()))
            places = (where for other in (*taken.values(), line) for where in other.where.split("; "))
            line.where = "; ".join(sorted(set(places) - {""}))
            absorbed.update(taken)
        if ANYTHING in line.changes:
            pending.clear()
        elif line.changes:
            pending = {name: other for name, other in pending.items() if other.reads.isdisjoint(line.changes)}
        if line.body is not None:
            line.body = _nested(line.body, uses)
        elif line.target and not line.changes and uses[line.target] == 1 and len(line.text) < _MAX_NESTED:
            pending[line.target] = line
    return [line for line in lines if line.target not in absorbed]


def function_text(name: str, parameters: Iterable[str], lines: list[Line]) -> str:
    return "\n".join([f"def {name}({', '.join(parameters)}):", *_text(lines, "    ")]) + "\n"


def _text(lines: list[Line], indent: str) -> Iterator[str]:
    for line in lines or [Line("pass")]:
        text = f"{line.target} = {line.text}" if line.target else line.text
        if line.body is not None:
            yield f"{indent}{text}:"
            yield from _text(line.body, indent + "    ")
            continue
        # This drops the brackets that nesting has added.
        text = ast.unparse(parse(text)) if "(" in text else text
        yield indent + text + (f"  # {' '.join(line.where.split())}" if line.where else "")


def with_plain_names(text: str, reserved: Iterable[str]) -> str:
    """Numbers only those names that would clash."""
    taken, counts, names = {*reserved, *vars(builtins), *keyword.kwlist}, Counter[str](), dict[str, str]()

    def plain(name: str) -> str:
        stem, _, rest = name.rpartition("__")
        stem += "_shape" * rest.endswith("_shape")
        while name not in names:
            candidate = f"{stem}_{counts[stem]}" if counts[stem] else stem
            counts[stem] += 1
            if candidate not in taken:
                taken.add(names.setdefault(name, candidate))
        return names[name]

    return NAME.sub(lambda found: plain(found[0]), text)
