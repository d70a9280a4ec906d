"""Lowers `match` over values, names and sequences to tests and branches."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from ..ir.graph import Value
from ..ops import generic, matching
from .handlers import HandlerLowering

Test = Callable[[], Value]


def can_lower(statement: ast.Match) -> bool:
    return all(_is_modelled(case.pattern, may_bind=True) for case in statement.cases)


def _is_modelled(pattern: ast.pattern, may_bind: bool) -> bool:
    match pattern:
        case ast.MatchValue() | ast.MatchSingleton():
            return True
        case ast.MatchAs(inner, name):
            return (may_bind or name is None) and (inner is None or _is_modelled(inner, may_bind))
        case ast.MatchOr(options):
            return all(_is_modelled(option, may_bind=False) for option in options)
        case ast.MatchSequence(items):
            return all(_is_modelled(item, may_bind) for item in items)
    return False


def _is_wildcard(pattern: ast.pattern) -> bool:
    return isinstance(pattern, ast.MatchAs) and pattern.name is None and pattern.pattern is None


class PatternLowering(HandlerLowering):
    def cases(self, subject: Value, cases: Sequence[ast.match_case], body: Callable[..., None]) -> None:
        if not cases:
            return
        first, *others = cases

        def bind(found: dict[str, Value]) -> Value:
            """No name is bound until the whole pattern has matched, but then even if the guard fails."""
            for name, value in found.items():
                self.store(name, value, first.pattern)
            return (
                self.condition(first.guard, first.guard)
                if first.guard
                else self.constant(True, first.pattern)
            )

        taken = self._all_match([(first.pattern, subject)], {}, bind)
        self.branch(taken, first.pattern, lambda: body(first.body), lambda: self.cases(subject, others, body))

    def _all_match(
        self,
        pending: list[tuple[ast.pattern, Value]],
        found: dict[str, Value],
        finish: Callable[[dict[str, Value]], Value],
    ) -> Value:
        """A bool. What follows a test is lowered inside its arm, where the items that it unpacked exist."""
        if not pending:
            return finish(found)
        (pattern, subject), *rest = pending

        def only_if(test: Value, then: Test) -> Value:
            return self.choose(test, pattern, then, lambda: self.constant(False, pattern))

        match pattern:
            case ast.MatchAs(inner, name):
                named = found | ({name: subject} if name else {})
                return self._all_match([(inner, subject), *rest] if inner else rest, named, finish)
            case ast.MatchSequence(items):

                def unpacked() -> Value:
                    if all(map(_is_wildcard, items)):
                        return self._all_match(rest, found, finish)
                    parts = self.add(generic.UNPACK, [subject], pattern, len(items)).outputs
                    return self._all_match([*zip(items, parts, strict=True), *rest], found, finish)

                is_sequence = self.truth(self.value(matching.IS_SEQUENCE, [subject], pattern), pattern)
                return only_if(
                    is_sequence, lambda: only_if(self._has_length(subject, len(items), pattern), unpacked)
                )
        return only_if(self._test(pattern, subject), lambda: self._all_match(rest, found, finish))

    def _has_length(self, subject: Value, length: int, at: ast.pattern) -> Value:
        found = self.call(self.constant(len, at), [subject], at)
        return self.truth(self.value(generic.EQ, [found, self.constant(length, at)], at), at)

    def _test(self, pattern: ast.pattern, subject: Value) -> Value:
        match pattern:
            case ast.MatchValue(value):
                return self.truth(self.value(generic.EQ, [subject, self.expression(value)], pattern), pattern)
            case ast.MatchSingleton(value):
                return self.value(generic.IS, [subject, self.constant(value, pattern)], pattern)
        assert isinstance(pattern, ast.MatchOr)
        return self._any_matches(pattern.patterns, subject)

    def _any_matches(self, options: list[ast.pattern], subject: Value) -> Value:
        first, *others = options
        matched = self._all_match([(first, subject)], {}, lambda _: self.constant(True, first))
        if not others:
            return matched
        return self.choose(
            matched, first, lambda: self.constant(True, first), lambda: self._any_matches(others, subject)
        )
