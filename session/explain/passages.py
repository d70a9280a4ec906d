"""The user's source: a function or a top-level statement, with its text and its syntax."""

from __future__ import annotations

import ast
import builtins
import linecache
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple, cast

from ...compiler.frontend.comprehensions import OUTSIDE, Comprehension
from ...compiler.frontend.scope import COMPREHENSIONS, Loop, all_arguments, bound_names, statements_of
from ...compiler.ir.context import Body
from ...compiler.ir.graph import Node, Origin, SourceRange
from ...compiler.passes.link import UNKNOWN
from ..definition import Definition
from ..journal import TIMEIT_FILE, WRAPPING_MAGICS, Quotation, Statement
from ..plans import LinkedBody
from ..session import Session
from ..sites import LoopSite
from ..stacks import Stop
from ..stretch_marks import top_level_statements

_QUOTE_LENGTH = 44
#: What IPython makes of a magic.
_MAGIC = re.compile(r"""get_ipython\(\)\.run_(line|cell)_magic\(.*\)$""")
_MAGIC_NAME = re.compile(r"get_ipython\(\)\.run_\w+_magic\('(\w+)'")


class Text(NamedTuple):
    """A cell or a file."""

    name: str
    lines: tuple[str, ...]


def origin_of(node: Node) -> Origin:
    assert node.origin is not None
    return node.origin


def spelled(tree: ast.AST) -> str:
    try:
        return ast.unparse(tree)
    except RecursionError:
        return "…"  # CPython compiles deeper nests than it can unparse.


def _as_typed(line: str) -> str:
    line = line.rstrip()
    if found := _MAGIC.search(line):
        try:
            name, arguments, *body = ast.literal_eval(found[0][found[0].index("magic(") + 5 :])
        except (SyntaxError, ValueError, TypeError):
            return line
        return f"{line[: found.start()]}{'%%' if body else '%'}{name} {arguments}".rstrip()
    return line


def contains(whole: SourceRange, at: SourceRange) -> bool:
    return whole[:2] <= at[:2] and at[2:] <= whole[2:]


def _machine_step(definition: Definition) -> Definition | None:
    """Asking for the machine would make it."""
    machine = vars(definition).get("machine")
    return machine.step if machine else None


def _comprehensions(definition: Definition) -> Iterator[Comprehension]:
    scope = vars(definition).get("scope")
    for found in filter(None, list(scope.comprehensions.values()) if scope else ()):
        yield found
        yield from _comprehensions(found.definition) if found.definition else ()
    if step := _machine_step(definition):
        yield from _comprehensions(step)


class Passage:
    def __init__(self, session: Session, noted: Statement, cell: str) -> None:
        self.definition = definition = noted.definition
        self.is_brief = noted.is_brief
        self.filename, self._session = noted.filename, session
        self.cell = definition.cell if definition else cell
        self._statement = definition.statement if definition else noted.tree
        self.namespace = definition.namespace if definition else session.namespace
        self.function = definition.scope.function if definition else None
        self.trees = statements_of(self.function) if self.function else top_level_statements(self._statement)
        if definition and definition.is_timeit:
            # The rest is IPython's template, whose line numbers are not the user's.
            self.function = None
            self.trees = next(tree.body for tree in self.trees[::-1] if isinstance(tree, ast.For))
        #: The comprehensions in it that the front end has recognised, nested ones too.
        self.comprehensions: dict[SourceRange, Comprehension] = {
            SourceRange.of(found.tree): found for found in (_comprehensions(definition) if definition else ())
        }
        self.name = definition.qualname if definition and self.function else ""

    @cached_property
    def _quotation(self) -> Quotation:
        quoted = self._session.journal.quotations.get(self._statement)
        lines, shift = quoted or (linecache.getlines(self.filename), 0)
        last = self.trees[-1].end_lineno or 0
        name = getattr(self.function, "name", "")
        if len(lines) >= last + shift and name in lines[getattr(self.function, "lineno", 1) + shift - 1]:
            return Quotation(lines, shift)
        # There is no text, or the file has been edited since.
        written = {
            tree.lineno: " " * tree.col_offset + spelled(tree).partition("\n")[0]
            for root in ([self.function] if self.function else self.trees)
            for tree in list(ast.walk(root))[::-1]
            if isinstance(tree, ast.stmt)
        }
        return Quotation([written.get(n, "") for n in range(1, last + 1)], 0)

    @cached_property
    def text(self) -> Text:
        return Text(self.cell, tuple(map(_as_typed, self._quotation.lines)))

    @property
    def magic(self) -> str:
        """The name of the magic that it calls, if that is all that it does."""
        found = _MAGIC_NAME.match(spelled(self.trees[0])) if len(self.trees) == 1 else None
        return found[1] if found else ""

    @property
    def is_wrapper(self) -> bool:
        """Whether it only asks about other code, or runs code that has a passage of its own."""
        return self.magic in WRAPPING_MAGICS

    def shown(self, line: int) -> int:
        """The number in `text` of a line of the syntax tree."""
        return line + self._quotation.shift

    def where(self, line: int) -> str:
        return f"{self.cell}, line {self.shown(line)}"

    @cached_property
    def _nodes(self) -> list[Any]:
        return [node for tree in self.trees for node in ast.walk(tree) if hasattr(node, "end_col_offset")]

    def around(self, at: SourceRange) -> list[Any]:
        """The syntax that contains a range, innermost first."""
        at = self._placed(at)
        return [node for node in self._nodes[::-1] if contains(SourceRange.of(node), at)]

    def _placed(self, at: SourceRange) -> SourceRange:
        """What the consumer of a generator expression does has no columns of its own."""
        is_outside = (at.column, at.end_column) == OUTSIDE
        return next((whole for whole in self.comprehensions if is_outside and whole.line == at.line), at)

    def at(self, at: SourceRange) -> Any:
        at = self._placed(at)
        # A method's call may start at its name, on a later line than its receiver.
        ending = [node for node in self.around(at) if SourceRange.of(node)[2:] == at[2:]]
        exact = [node for node in ending if SourceRange.of(node) == at]
        calls = [node for node in ending if isinstance(node, ast.Call)]
        return next(iter(exact or calls or self.around(at)), None)

    def is_loop(self, node: Any) -> bool:
        if isinstance(node, ast.Call):
            return SourceRange.of(node) in self.comprehensions
        if isinstance(node, ast.GeneratorExp):
            return all(SourceRange.of(c.inner) != SourceRange.of(node) for c in self.comprehensions.values())
        return isinstance(node, (Loop, *COMPREHENSIONS))

    def loops_around(self, at: SourceRange) -> list[Any]:
        """Statements and comprehensions, innermost first."""
        loops = filter(self.is_loop, self.around(at))
        return [
            loop
            for loop in loops
            if not (isinstance(loop, ast.For) and contains(SourceRange.of(loop.iter), at))
        ]

    def site_of(self, loop: Any) -> LoopSite | None:
        if found := self.comprehensions.get(SourceRange.of(loop)):
            sites = (
                [s for s in found.definition.sites.values() if type(s) is LoopSite]
                if found.definition
                else []
            )
            return max(sites, key=lambda site: (len(site.attempts), site.run_seconds), default=None)
        return self.definition.sites.get(loop) if self.definition and isinstance(loop, Loop) else None

    def is_watchable(self, loop: Any) -> bool:
        """Whether an instrumented copy would have a site for it."""
        if self.definition is None or self.definition.obstacle:
            return False
        if isinstance(loop, Loop):
            return self.definition.sites.get(loop, True) is not None
        return SourceRange.of(loop) in self.comprehensions or not self.definition.copies

    def quote(self, at: SourceRange) -> str:
        return quote(self.at(at))

    @cached_property
    def _locals(self) -> set[str]:
        if self.function is None or self.definition is None:
            return set()
        parameters = (arg.arg for arg in all_arguments(self.function.args))
        return {*self.definition.scope.variables, *parameters, *bound_names(self.trees)}

    def value_of(self, tree: Any) -> Any:
        """What a global, or a path through modules, holds now. None of the user's code runs."""
        if isinstance(tree, ast.Name) and tree.id not in self._locals:
            return self.namespace.get(tree.id, vars(builtins).get(tree.id, UNKNOWN))
        if isinstance(tree, ast.Attribute) and type(owner := self.value_of(tree.value)) is ModuleType:
            return vars(owner).get(tree.attr, UNKNOWN)
        return UNKNOWN


def quote(tree: Any) -> str:
    """Code is set between backquotes in all of the wording."""
    if tree is None:
        return "it"
    text = _as_typed(spelled(tree).partition("\n")[0]).removesuffix(":")
    if len(text) > _QUOTE_LENGTH and isinstance(tree, ast.Call) and not text.startswith("%"):
        text = f"{spelled(tree.func)}(…)"
    text = text if len(text) <= _QUOTE_LENGTH else text[: _QUOTE_LENGTH - 1] + "…"
    return "`" + text.replace("`", "\u02cb") + "`"


class Passages:
    """Makes each passage once. `statements` are those of the cell in question, which is called `cell`."""

    def __init__(self, session: Session, statements: Sequence[Statement], cell: str) -> None:
        self._session, self._cell, self._statements = session, cell, statements
        self._made: dict[Any, Passage] = {}
        self._by_file: dict[str, list[Definition]] = {}
        for definition in session.module.definitions()[::-1]:
            self._by_file.setdefault(definition.filename, []).append(definition)
        #: For each function that the front end wrote, the user's code that it stands for.
        self._owners: dict[Definition | None, Definition] = {
            written: definition
            for definition in session.module.definitions()
            for written in (_machine_step(definition), *(c.definition for c in _comprehensions(definition)))
        }

    def of_statement(self, noted: Statement) -> Passage:
        if noted.filename == TIMEIT_FILE and noted.definition and not noted.definition.is_timeit:
            # The statement only defines the function that has the user's code in it.
            inner = self._by_file.get(noted.filename, ())
            return self.of(
                next(d for d in inner if d.is_timeit and d.statement is noted.definition.statement)
            )
        if (key := noted.definition or noted.tree) not in self._made:
            self._made[key] = Passage(self._session, noted, self._cell)
        return self._made[key]

    def of(self, definition: Definition) -> Passage:
        definition = self._owners.get(definition, definition)
        return self.of_statement(Statement(definition.filename, definition.statement, definition))

    def of_body(self, body: Body) -> Passage:
        return self.of(cast("LinkedBody", body).definition)

    def of_origin(self, origin: Origin) -> Passage:
        return self.of_body(origin.context.body)

    def of_node(self, node: Node) -> Passage:
        return self.of_origin(origin_of(node))

    def of_stop(self, stop: Stop, started: int) -> Passage | None:
        """`started` is how many of the cell's statements had begun."""
        return next((passage for passage in self._candidates(stop, started) if passage.around(stop.at)), None)

    def _candidates(self, stop: Stop, started: int) -> Iterator[Passage]:
        known = [d for d in self._by_file.get(stop.filename, ()) if d.code() is not None]
        # A comprehension or a class body has a frame, but belongs to the code around it.
        functions = [d for d in known if d.is_function and f"{stop.qualname}.".startswith(f"{d.qualname}.")]
        yield from map(self.of, sorted(functions, key=lambda definition: -len(definition.qualname)))
        if stop.qualname.startswith("<") or "<locals>" not in stop.qualname:
            own = (noted for noted in self._statements[:started][::-1] if noted.filename == stop.filename)
            yield from map(self.of_statement, own)
            yield from (self.of(definition) for definition in known if not definition.is_function)
