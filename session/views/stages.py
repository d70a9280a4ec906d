"""The graphs that `%graph` shows. Looking runs none of the code and changes no decision about it."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import CodeType, FunctionType
from typing import Any, NamedTuple, cast

from ...compiler.frontend.lower import lower_body
from ...compiler.frontend.printer import to_python
from ...compiler.frontend.scope import Scope
from ...compiler.ir.context import Body
from ...compiler.ir.graph import Graph
from ...compiler.ir.text import to_text
from ...compiler.native import jit
from ...compiler.native.builder import Module
from ...compiler.native.region import translate
from ...compiler.passes.link import UNKNOWN
from ...compiler.passes.pipeline import Program, round_one, round_two
from ..codegen import descendants
from ..crossing import native_crossing
from ..definition import Definition
from ..explain.wording import stale_cause
from ..hints import hinted_arguments
from ..hot_spot import HotSpot
from ..journal import CellRun
from ..plans import LinkedBody
from ..region import Region
from ..report import examined
from ..session import Session
from ..stretch_marks import top_level_statements
from .requests import (
    Arguments,
    CannotShow,
    bind,
    evaluate_arguments,
    find_function,
    gradient_call,
    is_gradient,
    parse_request,
)

STAGES = ("lowered", "round1", "round2", "python", "llvm", "asm")
_UNPARTITIONED = ("lowered", "round1", "python")
DECLARATIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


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


class Section(NamedTuple):
    """One graph at one stage."""

    title: str
    graph: Graph
    stage: str
    code: str

    @property
    def text(self) -> str:
        return f"{';' if self.stage == 'llvm' else '#'} {self.title}\n{self.code}"


def text_of(sections: Sequence[Section]) -> str:
    return "\n\n".join(section.text for section in sections)


def check_stage(stage: str) -> None:
    if stage not in STAGES:
        raise CannotShow(f"unknown stage {stage!r}; choose from {', '.join(STAGES)}")


def find_call(
    session: Session, text: str, variables: Mapping[str, Any] | None = None
) -> tuple[FunctionType, list[Any], Arguments | None]:
    """`text` names a function, or is a call whose arguments are evaluated but which is not made."""
    _check_supported(session)
    tree = parse_request(session, text)
    if not isinstance(tree, ast.Call):
        return *find_function(session, tree, variables), None
    function, receiver = find_function(session, tree.func, variables)
    return function, receiver, evaluate_arguments(session, function, tree, variables)


def function_sections(
    session: Session, function: FunctionType, receiver: list[Any], arguments: Arguments | None, stage: str
) -> list[Section]:
    check_stage(stage)
    _check_supported(session)
    sweeps: list[_Subject] = []
    if is_gradient(function):
        session = cast("Any", function).session
        (*both, function), arguments = gradient_call(function, receiver, arguments)
        receiver, sweeps = [], [_subject_of(d) for d in map(session.module.definition_of, both) if d]
    definition = session.module.definition_of(function)
    assert definition is not None
    if definition.obstacle:
        raise CannotShow(f"{definition.qualname} has no graph: {definition.obstacle}")
    subject = _subject_of(definition)
    if arguments is not None:
        given = bind(function, receiver, arguments)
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
        return _unpartitioned(session, [*sweeps, subject], stage)
    if arguments is None:
        subject.spots = [*(spot for sweep in sweeps for spot in sweep.spots), *subject.spots]
    return _partitioned(session, _partitions(session, subject), stage)


def cell_sections(
    session: Session,
    name: str,
    pieces: Sequence[tuple[CodeType, ast.mod]],
    run: CellRun,
    stage: str,
) -> list[Section]:
    """A cell that has run, given as the trees that were compiled for it and the code that each became."""
    check_stage(stage)
    _check_supported(session)
    trees = [statement for _, tree in pieces for statement in top_level_statements(tree)]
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
    work = [tree for tree in trees if not isinstance(tree, DECLARATIONS)]
    partitions = _partitions(session, top_level(work or trees)) if work or not functions else []
    used = {body for part in partitions for body in (*part.program.inlined, *part.program.referred)}
    for subject in functions:
        partitions += [] if subject.body in used else _partitions(session, subject)
    return _partitioned(session, partitions, stage)


def _check_supported(session: Session) -> None:
    if session.unsupported:
        raise CannotShow(f"nothing is compiled on this Python: {session.unsupported}")


def _subject_of(definition: Definition) -> _Subject:
    body, spots = definition.body, examined(definition.session)
    return _Subject(
        f"{definition.qualname}, from {definition.cell}",
        body,
        [UNKNOWN] * len(body.graph.params),
        [spot for spot in spots if spot.definition is definition],
    )


def _unpartitioned(session: Session, subjects: list[_Subject], stage: str) -> list[Section]:
    def graph_of(subject: _Subject) -> Graph:
        if stage != "round1":
            return subject.body.graph

        def of_same_cell(thing: Any) -> Body | None:
            body = session.module.body_of(thing)
            return body if body and body.definition.cell == subject.body.definition.cell else None

        live = replace(
            session.live([UNKNOWN] * len(subject.arguments), subject.body.graph.scope), body_of=of_same_cell
        )
        return round_one(subject.body, live)

    write = to_python if stage == "python" else to_text
    graphs = zip(subjects, map(graph_of, subjects), strict=True)
    return [Section(subject.title, graph, stage, write(graph).rstrip()) for subject, graph in graphs]


def _real(spot: HotSpot, region: Region) -> _Partition:
    definition = spot.definition
    owner = f"{definition.qualname}, from {definition.cell}" if definition.is_function else definition.cell
    what = {
        "loop": f"the loop at line {spot.line}",
        "statements": f"the statements from line {spot.line}",
        "function": "the whole call",
    }[spot.kind]
    stale = stale_cause(region.program, spot.session.module).replace("`", "")
    title = f"{owner}: {what}, as compiled" + f"; out of date, as {stale}" * bool(stale)
    return _Partition(title, region.program, region.module)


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
    live = session.live(subject.arguments, subject.body.graph.scope)
    return [_Partition(title, round_two(subject.body, live, None), None)]


def _partitioned(session: Session, partitions: list[_Partition], stage: str) -> list[Section]:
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
    return [Section(part.title, part.program.graph, stage, _code_of(part, stage)) for part in partitions]


def _code_of(part: _Partition, stage: str) -> str:
    program = part.program
    if stage == "round2":
        return to_text(program.graph)
    module = part.module or translate(program.graph, native_crossing, program.numpy_errors).module
    return jit.listing(module, stage == "asm").rstrip()
