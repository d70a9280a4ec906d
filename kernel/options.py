"""The options of `%graph`, and tab completion for the magics."""

from __future__ import annotations

import re
from typing import NamedTuple

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher
from IPython.core.error import UsageError

from ..session.session import Session

_OPTIONS = ("--stage", "--list", "--svg", "--diff")
# Options come before or after the code. A shell-like parser would take the quotes out of a call.
_WORD = r"\w[\w-]*"
_OPTION = (
    rf"(?P<name>--[a-z]+)(?P<values>(?<=--diff)(?:[=\s]\s*{_WORD}){{1,2}}|(?<=--stage)\s+{_WORD}|=[\w-]*)?"
)
_OPTION_AT_AN_END = (rf"^{_OPTION}(?:\s+|$)", rf"\s+{_OPTION}$")


class Request(NamedTuple):
    target: str
    #: One, or two to compare.
    stages: list[str]
    wants_list: bool
    wants_picture: bool


def parse(line: str) -> Request:
    line, options = line.strip(), {}
    for pattern in _OPTION_AT_AN_END:
        while found := re.search(pattern, line):
            options[found["name"]] = re.findall(_WORD, found["values"] or "")
            line = line[: found.start()] + line[found.end() :]
    unknown = [name for name in options if name not in _OPTIONS]
    if unknown or line.startswith("-"):
        raise UsageError(f"unknown option {(unknown or line.split())[0]}; choose from {', '.join(_OPTIONS)}")
    if "--list" in options and (line or options.keys() & {"--stage", "--diff"}):
        raise UsageError("--list takes no name, call or stage")
    if "--diff" in options and (len(options["--diff"]) != 2 or len(options) > 1):
        raise UsageError("--diff takes two stages and no other option, as in %graph --diff round1 round2 f")
    stages = options.get("--diff") or options.get("--stage", ["round2"]) or [""]
    return Request(line, stages, "--list" in options, "--svg" in options)


class Completer:
    def __init__(self, session: Session) -> None:
        self._session = session

    @context_matcher(identifier="cellgraph.magics")
    def matcher(self, context: CompletionContext) -> SimpleMatcherResult:
        found = re.fullmatch(r"\s*(%%?graph|%explain)\s+([^(]*?)([\w.-]*)", context.text_until_cursor)
        if found is None:
            return {"completions": []}
        choices, kind = self._choices(found[1], found[2].replace("=", " ").split(), found[3])
        completions = [SimpleCompletion(word, type=kind) for word in choices if word.startswith(found[3])]
        return {"completions": completions, "matched_fragment": found[3], "suppress": bool(completions)}

    def _choices(self, magic: str, before: list[str], typed: str) -> tuple[list[str], str]:
        from ..session.views.requests import named_functions
        from ..session.views.stages import STAGES

        if magic != "%explain" and (before[-1:] == ["--stage"] or "--diff" in before[-2:]):
            return list(STAGES), "keyword"
        if magic != "%explain" and (typed.startswith("-") or magic == "%%graph"):
            return [option for option in _OPTIONS if option not in before], "keyword"
        return sorted(name for name, _ in named_functions(self._session)), "function"
