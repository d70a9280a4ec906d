"""The edges of a trace: taking its arguments apart, and putting its result and their changes together."""

from __future__ import annotations

import dataclasses
from collections import deque
from types import SimpleNamespace
from typing import Any

from .. import dataclass_source
from .mirrors import Mirrors, contents, differences
from .recording import Recording
from .spelling import is_a, is_sequence, rebuilt, spell
from .steps import Step
from .tracer import Source, Tracer


class Arguments:
    def __init__(self, recording: Recording, mirrors: Mirrors, are_changed: bool) -> None:
        """Unless they `are_changed`, the traced function stores nothing in them."""
        self._recording, self._mirrors, self._are_changed = recording, mirrors, are_changed
        #: For each container and object, by the example's address: its mirror, mark and first contents.
        self._holders: dict[int, tuple[Any, str, dict[Any, Any]]] = {}
        self._marks: dict[int, str] = {}

    def parameter(self, example: Any, name: str) -> Any:
        trace = self._recording.trace
        trace.parameters.append(trace.new_mark(name))
        return self._mirror(example, trace.parameters[-1], name)

    def _part(self, example: Any, code: str, name: str, key: Any) -> Any:
        mark = self._recording.trace.new_mark(key if type(key) is str else "")
        self._recording.add(Step(code, mark, is_optional=True))
        return self._mirror(example, mark, name)

    def _mirror(self, example: Any, mark: str, name: str) -> Any:
        recording, cls = self._recording, type(example)
        if cls is Tracer:
            return self._mirror(example._value, mark, name)
        if cls in (int, float, complex) or self._mirrors.is_traced(example):
            return Tracer(recording, example, mark, Source.DATA)
        if id(example) in self._holders:
            mirror, first, _ = self._holders[id(example)]
            recording.guard(f"{mark} is not {first}", f"sharing within {name}")
            return mirror
        if is_sequence(example) or cls is deque:
            recording.guard(f"{recording.reference(len)}({mark}) != {len(example)}", f"length in {name}")
        if is_a(example, tuple) and is_sequence(example):
            return rebuilt(
                self._mirrors.of(cls), [self._part(x, f"{mark}[{n}]", name, n) for n, x in enumerate(example)]
            )
        if self._mirrors.has_contents(example):
            return self._holder(example, mark, name)
        known = (
            spell(recording, example) if cls in (str, bytes, range, slice) else recording.reference(example)
        )
        test = f"is not {example}" if example is None or cls is bool else f"!= {known}"
        recording.guard(f"{mark} {test}", f"value in {name}")
        return self._mirrors.of(example, name)

    def _holder(self, example: Any, mark: str, name: str) -> Any:
        recording, mirror, parts = self._recording, self._mirrors.empty_like(example), dict[Any, Any]()
        self._holders[id(example)], self._marks[id(mirror)] = (mirror, mark, parts), mark
        if is_a(example, dict):
            keys = spell(recording, list(example))
            recording.guard(f"{recording.reference(list)}({mark}) != {keys}", f"list of keys in {name}")
        for key, part in contents(example).items():
            parts[key] = self._part(part, self._place(mirror, key), name, key)
        self._mirrors.fill(mirror, parts)
        recording.originals[id(mirror)] = mirror, Tracer(recording, example, mark, Source.DATA)
        return mirror

    def _place(self, mirror: Any, key: Any) -> str:
        mark = self._marks[id(mirror)]
        if is_a(mirror, list | deque | dict):
            return f"{mark}[{spell(self._recording, key)}]"
        if not key.isidentifier():
            self._recording.refuse(f"an argument has the attribute {key!r}")
        return f"{mark}.{key}"

    def finish(self, result: Any) -> None:
        for mirror, mark, before in self._holders.values() if self._are_changed else ():
            changed = differences(before, after := contents(mirror))
            if changed and is_a(mirror, list | deque):
                self._recording.add(Step(f"{mark}.clear()"))
                self._recording.add(Step(f"{mark}.extend({self._spell(list(mirror))})"))
                continue
            for key in changed:
                place = self._place(mirror, key)
                self._recording.add(
                    Step(self._spell(after[key]), target=place) if key in after else Step(f"del {place}")
                )
        self._recording.add(Step(self._spell(result)))

    def _spell(self, thing: Any) -> str:
        recording, cls = self._recording, type(thing)
        if id(thing) in self._marks and self._are_changed:
            return self._marks[id(thing)]
        if cls is str and recording.has_text and any(map(str.isdigit, thing)):
            recording.refuse(f"the text {thing[:40]!r} may have been made from the data")
        if id(thing) in self._marks or id(thing) not in recording.originals:
            original: Any = recording.originals.get(id(cls), (None, cls))[1]
            if cls is SimpleNamespace or _is_only_fields(original, thing):
                fields = ", ".join(f"{key}={self._spell(part)}" for key, part in contents(thing).items())
                return f"{recording.reference(original)}({fields})"
        return spell(recording, thing, self._spell)


def _is_only_fields(cls: type, thing: Any) -> bool:
    """Whether it is a dataclass's instance that its attributes would make again."""
    if not dataclasses.is_dataclass(cls) or hasattr(cls, "__post_init__"):
        return False
    is_generated = dataclass_source.is_generated(cls.__init__.__code__)
    return is_generated and contents(thing).keys() == {x.name for x in dataclasses.fields(cls) if x.init}
