"""The text that `%graph` shows. Looking runs none of the code and changes no decision about it."""

from __future__ import annotations

import ast
import gc
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple, cast

from ..compiler.frontend.lower import lower_body
from ..compiler.frontend.printer import to_python
from ..compiler.frontend.scope import Scope
from ..compiler.ir.context import Body
from ..compiler.ir.text import to_text
from ..compiler.native import jit
from ..compiler.native.builder import Module
from ..compiler.native.region import translate
from ..compiler.passes.link import UNKNOWN
from ..compiler.passes.pipeline import Program, round_one, round_two
from .codegen import descendants
from .crossing import native_crossing
from .hints import hinted_arguments
from .hot_spot import HotSpot
from .journal import CellRun
from .module import Definition
from .plans import LinkedBody
from .region import Region
from .report import examined
from .session import Session

STAGES = ("lowered", "round1", "round2", "python", "llvm", "asm")
_UNPARTITIONED = ("lowered", "round1", "python")
_DECLARATIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


class CannotShow(Exception):
    """The request is at fault. The message is one line."""


@dataclass
class _Subject:
    title: str
    body: LinkedBody
    arguments: list[Any]
    #: The places whose real regions stand for it, if there are any.
    spots: Sequence[HotSpot] = ()
    #: The parameters whose arguments are only examples, made from their annotations.
    hinted: Sequence[str] = ()


class _Partition(NamedTuple):
    title: str
    program: Program
    #: None for a preview, which is translated only if that is asked for.
    module: Module | None


def check_stage(stage: str) -> None:
    if stage not in STAGES:
        raise CannotShow(f"unknown stage {stage!r}; choose from {', '.join(STAGES)}")


def show_function(
    session: Session, text: str, stage: str = "round2", variables: Mapping[str, Any] | None = None
) -> str:
    """`text` names a function, or is a call whose arguments are evaluated but which is not made."""
    _check(session, stage)
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise CannotShow(f"{text!r} is neither a name nor a call; {_choices(session)}") from None
    call = tree if isinstance(tree, ast.Call) else None
    function, receiver = _find_function(session, call.func if call else tree, variables)
    definition = session.module.definition_of(function)
    assert definition is not None
    if definition.obstacle:
        raise CannotShow(f"{definition.qualname} has no graph: {definition.obstacle}")
    subject = _subject_of(definition)
    if call:
        given = _bind(session, function, receiver, call, variables)
        subject.spots = ()
    else:
        positional = function.__code__.co_varnames[: function.__code__.co_argcount]
        bound = dict(zip(positional, receiver, strict=False))
        assert definition.scope.function is not None
        given = hinted_arguments(function, definition.scope.function) | bound
        subject.hinted = [name for name in definition.scope.parameters if name in given and name not in bound]
    parameters = [given.get(name, UNKNOWN) for name in definition.scope.parameters]
    subject.arguments = [*parameters, *(function.__closure__ or ())]
    if stage in _UNPARTITIONED:
        return _unpartitioned(session, [subject], stage)
    return _partitioned(session, _partitions(session, subject), stage)


def show_cell(
    session: Session,
    name: str,
    pieces: Sequence[tuple[CodeType, ast.mod]],
    run: CellRun,
    stage: str = "round2",
) -> str:
    """A cell that has run, given as the trees that were compiled for it and the code that each became."""
    _check(session, stage)
    trees = [statement for _, tree in pieces for statement in _statements(tree)]
    codes = {id(const): const for code, _ in pieces for const in code.co_consts if type(const) is CodeType}
    definitions = map(session.module.definition_of, descendants(list(codes.values())))
    functions = [_subject_of(d) for d in definitions if d and "<" not in d.qualname and not d.obstacle]

    def top_level(statements: list[ast.stmt]) -> _Subject:
        # The session module never hears of this definition.
        definition = Definition(session, pieces[0][0], ast.Module(statements, []))
        definition.cell = name
        definition.scope = Scope(
            filename=definition.filename,
            children=tuple(codes.values()),
            namespace=session.namespace,
            cell=lambda: name,
        )
        return _Subject(name, LinkedBody(lower_body(definition.scope, statements), definition), [])

    if stage in _UNPARTITIONED:
        return _unpartitioned(session, [top_level(trees), *functions], stage)
    ran = [
        _real(spot, region)
        for spot in examined(session)
        for region in spot.regions
        if run.tally(region).entries
    ]
    if ran:
        return _partitioned(session, ran, stage)
    # Each statement is linked as it is reached, so these have bound their names by then.
    work = [tree for tree in trees if not isinstance(tree, _DECLARATIONS)]
    partitions = _partitions(session, top_level(work or trees)) if work or not functions else []
    used = {body for part in partitions for body in (*part.program.inlined, *part.program.referred)}
    for subject in functions:
        partitions += [] if subject.body in used else _partitions(session, subject)
    return _partitioned(session, partitions, stage)


def show_module(session: Session) -> str:
    """A table of the functions that can still be called."""
    gc.collect()  # A class that was redefined is a cycle, and would still hold its methods.
    reachable = session.module.reachable()
    if not reachable:
        return "No cell has defined a function yet."
    loaded = [(spot, r) for spot in examined(session) for r in spot.regions if r.function is not None]
    own = {spot.definition for spot, _ in loaded}
    inlined = {body.graph.scope for _, region in loaded for body in region.program.inlined}
    newest = {definition.qualname: definition for definition, _ in reachable}
    rows = [("name", "version", "cell", "status", "native code")]
    for definition, functions in reachable:
        status = "current"
        if not _is_current(definition, newest[definition.qualname]):
            names = [name for name, thing in _named_functions(session) if thing in functions]
            status = "superseded, still held" + (f" as {', '.join(names)}" if names else "")
        native = "yes" if definition in own else "inlined" if definition.scope in inlined else "no"
        rows.append((definition.qualname, str(definition.version), definition.cell, status, native))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _is_current(definition: Definition, newest: Definition) -> bool:
    """The namespace decides, since running an old cell again brings its version back."""
    if "<" in definition.qualname:
        return "<lambda>" in definition.qualname or definition is newest
    first, *attributes = definition.qualname.split(".")
    thing = definition.namespace.get(first)
    for attribute in attributes:
        thing = vars(thing).get(attribute) if isinstance(thing, type) else None
    if type(thing) is property:
        accessors = (thing.fget, thing.fset, thing.fdel)
        return definition in map(definition.session.module.definition_of, accessors)
    bound = definition.session.module.definition_of(thing)
    if bound is not None and bound.qualname == definition.qualname:
        return bound is definition
    return thing is not None and definition is newest  # A decorator's result has the name.


def _check(session: Session, stage: str) -> None:
    check_stage(stage)
    if session.unsupported:
        raise CannotShow(f"nothing is compiled on this Python: {session.unsupported}")


def _statements(tree: Any) -> list[ast.stmt]:
    return [ast.copy_location(ast.Expr(tree.body), tree.body)] if type(tree) is ast.Expression else tree.body


def _named_functions(session: Session) -> Iterator[tuple[str, FunctionType]]:
    for name, thing in list(session.namespace.items()):
        if not name.strip("_0123456789"):
            continue  # Names such as `_` and `_7` are the shell's record of results.
        members = vars(thing).items() if issubclass(type(thing), type) else ()
        for path, found in ((name, thing), *((f"{name}.{key}", member) for key, member in members)):
            function = found.__func__ if type(found) in (staticmethod, classmethod) else found
            known = session.module.definition_of(function) if type(function) is FunctionType else None
            if known and known.version:
                yield path, function


def _choices(session: Session) -> str:
    names = sorted(name for name, _ in _named_functions(session))
    return f"choose from {', '.join(names)}" if names else "no cell has defined a function yet"


def _evaluate(session: Session, tree: ast.expr, variables: Mapping[str, Any] | None) -> Any:
    code = compile(ast.fix_missing_locations(ast.Expression(tree)), "<graph>", "eval", dont_inherit=True)
    return eval(code, session.namespace, variables)


def _find_function(
    session: Session, tree: ast.expr, variables: Mapping[str, Any] | None
) -> tuple[FunctionType, list[Any]]:
    """The function, and its receiver if it is a bound method."""

    def is_ours(thing: Any) -> bool:
        return type(thing) is FunctionType and session.module.find(thing) is not None

    try:
        thing = _evaluate(session, tree, variables)
        function, receiver = (thing.__func__, [thing.__self__]) if type(thing) is MethodType else (thing, [])
        function = inspect.unwrap(function, stop=is_ours)
    except Exception:
        raise CannotShow(f"unknown name {ast.unparse(tree)!r}; {_choices(session)}") from None
    if not is_ours(function):
        raise CannotShow(
            f"{ast.unparse(tree)} is not a function from a cell or from your own files; {_choices(session)}"
        )
    return function, receiver


def _bind(
    session: Session,
    function: FunctionType,
    receiver: list[Any],
    call: ast.Call,
    variables: Mapping[str, Any] | None,
) -> Mapping[str, Any]:
    collector = ast.parse("lambda *args, **keywords: (args, keywords)", mode="eval").body
    try:
        args, keywords = _evaluate(session, ast.Call(collector, call.args, call.keywords), variables)
        bound = inspect.signature(function, follow_wrapped=False).bind(*receiver, *args, **keywords)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise CannotShow(f"bad arguments for {function.__qualname__}: {cause}") from None
    bound.apply_defaults()
    return bound.arguments


def _subject_of(definition: Definition) -> _Subject:
    body, spots = definition.body, examined(definition.session)
    return _Subject(
        f"{definition.qualname}, from {definition.cell}",
        body,
        [UNKNOWN] * len(body.graph.params),
        [spot for spot in spots if spot.definition is definition],
    )


def _unpartitioned(session: Session, subjects: list[_Subject], stage: str) -> str:
    def text(subject: _Subject) -> str:
        if stage != "round1":
            return to_python(subject.body.graph) if stage == "python" else to_text(subject.body.graph)

        def of_same_cell(thing: Any) -> Body | None:
            body = session.module.body_of(thing)
            return body if body and body.definition.cell == subject.body.definition.cell else None

        live = replace(
            session.live([UNKNOWN] * len(subject.arguments), subject.body.graph.scope), body_of=of_same_cell
        )
        return to_text(round_one(subject.body, live))

    return "\n\n".join(f"# {subject.title}\n{text(subject).rstrip()}" for subject in subjects)


def _real(spot: HotSpot, region: Region) -> _Partition:
    definition = spot.definition
    owner = f"{definition.qualname}, from {definition.cell}" if definition.is_function else definition.cell
    what = {
        "loop": f"the loop at line {spot.line}",
        "statements": f"the statements from line {spot.line}",
        "function": "the whole call",
    }[spot.kind]
    return _Partition(f"{owner}: {what}, as compiled", region.program, region.module)


def _partitions(session: Session, subject: _Subject) -> list[_Partition]:
    if real := [_real(spot, region) for spot in subject.spots for region in spot.regions]:
        return real
    title = f"{subject.title}: a preview"
    if subject.hinted:
        title += f", taking the annotations of {', '.join(subject.hinted)} as hints"
    elif any(argument is UNKNOWN for argument in subject.arguments):
        title += ", for arguments of unknown type"
    if verdict := next((spot.verdict for spot in subject.spots if spot.verdict), ""):
        title += f"; it runs as bytecode because {verdict}"
    return [
        _Partition(
            title,
            round_two(subject.body, session.live(subject.arguments, subject.body.graph.scope), None),
            None,
        )
    ]


def _partitioned(session: Session, partitions: list[_Partition], stage: str) -> str:
    """These, and after them each function that they still refer to."""
    shown = {part.program.graph.scope for part in partitions}
    for part in partitions:  # It grows as this goes.
        for body in part.program.referred:
            if body.graph.scope not in shown:
                shown.add(body.graph.scope)
                subject = _subject_of(cast("LinkedBody", body).definition)
                partitions += [
                    own._replace(title=f"still referred to: {own.title}")
                    for own in _partitions(session, subject)
                ]
    return "\n\n".join(_text_of(part, stage) for part in partitions)


def _text_of(part: _Partition, stage: str) -> str:
    program = part.program
    if stage == "round2":
        return f"# {part.title}\n{to_text(program.graph)}"
    module = part.module or translate(program.graph, native_crossing, program.numpy_errors).module
    return f"{'#' if stage == 'asm' else ';'} {part.title}\n{jit.listing(module, stage == 'asm').rstrip()}"
