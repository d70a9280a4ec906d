"""Rewrites a trace so that no array changes once anything has read it."""

from __future__ import annotations

from dataclasses import replace

from .steps import Step, Trace, drop_unused, marks_in, substituted


def rewrite_out_of_place(trace: Trace) -> None:
    _Rewriter(trace).run()
    drop_unused(trace)


class _Rewriter:
    """A write gives the array that owns the memory a new version. Its views are then taken again."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._steps = trace, list[Step]()
        self._current: dict[str, str] = {}
        #: For a view, its step, and the versions of its owners that it was last taken from.
        self._views: dict[str, tuple[Step, list[str]]] = {}
        #: The results that are the very array which their step wrote to.
        self._same: dict[str, str] = {}
        #: The copies that nothing has read. A run of stores can share one.
        self._unread: set[str] = set()

    def run(self) -> None:
        for step in self._trace.steps:
            if step.writes:
                self._write(step)
            elif step.symbol and step.result:
                self._add(Step(f"{step.target} {step.symbol} {step.value}", step.result, errors=step.errors))
            else:
                self._add(step)
        self._trace.steps = self._steps

    def _owners(self, mark: str) -> tuple[str, ...]:
        return self._trace.owners.get(mark, (mark,))

    def _versions(self, mark: str) -> list[str]:
        return [self._current.get(owner, owner) for owner in self._owners(mark)]

    def _add(self, step: Step) -> None:
        is_view = step.result in self._trace.owners
        self._steps.append(replace(step.with_operands(self._read), is_optional=is_view))
        if is_view:
            self._views[step.result] = step, self._versions(step.result)

    def _read(self, mark: str) -> str:
        self._unread.difference_update(self._versions(mark))
        return self._latest(mark)

    def _latest(self, mark: str) -> str:
        mark = self._same.get(mark, mark)
        if mark in self._views and self._views[mark][1] != self._versions(mark):
            step = self._views[mark][0]
            self._views[mark] = step, self._versions(mark)
            self._steps.append(replace(step.with_operands(self._latest), result=self._new_version(mark)))
        return self._current.get(mark, mark)

    def _new_version(self, mark: str, named_after: str = "") -> str:
        names = self._trace.names
        self._current[mark] = self._trace.new_mark(names.get(named_after) or names.get(mark, ""))
        return self._current[mark]

    def _write(self, step: Step) -> None:
        written = self._same.get(step.writes[0], step.writes[0])
        if step.gives_written:
            self._same[step.result] = written
        if step.replaces and written not in self._views:
            value = substituted(step.fresh, self._read)
            self._steps.append(Step(value, self._new_version(written, step.result), errors=step.errors))
            return
        if step.fresh or step.symbol:
            value = step.fresh or f"{step.target} {step.symbol} {step.value}"
            self._add(Step(value, computed := self._trace.new_mark(), errors=step.errors))
            target, writes = (f"{written}[...]", (written,)) if step.fresh else (step.target, step.writes)
            step = Step(computed, target=target, writes=writes)
        sources = {mark: self._read(mark) for mark in step.operands if mark not in step.writes}
        self._unread.difference_update(x for mark in marks_in(step.value) for x in self._versions(mark))
        owners = dict.fromkeys(owner for mark in step.writes for owner in self._owners(mark))
        for owner in owners:
            if (old := self._current.get(owner, owner)) not in self._unread:
                self._steps.append(Step(f"{old}.copy('K')", self._new_version(owner)))
        self._unread.update(self._current[owner] for owner in owners)
        self._steps.append(step.with_operands(lambda mark: sources.get(mark) or self._latest(mark)))
        if step.result in self._trace.owners and step.result not in self._same:
            self._unread.clear()  # Its result holds on to the copies.
