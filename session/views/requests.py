"""Finds the function that the user asks about, and the arguments that it is asked about for."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FunctionType, MethodType
from typing import Any

from ...compiler.fronts import behind, is_front
from ...compiler.parsing import parse
from ..session import Session
from ..user_files import function_in

#: Positional, and by keyword.
Arguments = tuple[Sequence[Any], Mapping[str, Any]]


class CannotShow(ValueError):
    """The request is at fault. The message is one line."""


def named_functions(session: Session) -> Iterator[tuple[str, FunctionType]]:
    for name, thing in list(session.namespace.items()):
        if not name.strip("_0123456789"):
            continue  # Names such as `_` and `_7` are the shell's record of results.
        members = vars(thing).items() if issubclass(type(thing), type) else ()
        for path, found in ((name, thing), *((f"{name}.{key}", member) for key, member in members)):
            function = function_in(found)
            known = session.module.definition_of(function) if type(function) is FunctionType else None
            if known and known.version:
                yield path, function


def choices(session: Session) -> str:
    names = sorted(name for name, _ in named_functions(session))
    return f"choose from {', '.join(names)}" if names else "no cell has defined a function yet"


def _evaluate(session: Session, tree: ast.expr, variables: Mapping[str, Any] | None) -> Any:
    code = compile(ast.fix_missing_locations(ast.Expression(tree)), "<graph>", "eval", dont_inherit=True)
    return eval(code, session.namespace, variables)


def unwrapped(session: Session, thing: Any) -> tuple[FunctionType, list[Any]] | None:
    """The user's function behind any decorators, and its receiver if it is a bound method."""

    def is_ours(thing: Any) -> bool:
        return is_gradient(thing) or (type(thing) is FunctionType and session.module.find(thing) is not None)

    function, receiver = (thing.__func__, [thing.__self__]) if type(thing) is MethodType else (thing, [])
    function = inspect.unwrap(function, stop=is_ours)
    function = function if is_ours(function) else behind(function)
    return (function, receiver) if is_ours(function) else None


def is_gradient(thing: Any) -> bool:
    return is_front(thing) and "transformation" in vars(thing)


def gradient_call(
    gradient: Any, receiver: list[Any], arguments: Arguments | None
) -> tuple[list[FunctionType], Arguments | None]:
    """Its two sweeps and the function that calls them, with the arguments of that."""
    with _blaming_arguments(gradient):
        version, inputs = gradient.shown(arguments and ((*receiver, *arguments[0]), arguments[1]))
    if version is None:
        raise CannotShow(f"{gradient.__name__} has not been called yet; give its arguments, as in f(x)")
    if version.refusal:
        raise CannotShow(f"{gradient.__name__} has no graph, and runs on a tape, because {version.refusal}")
    return list(version.functions.values()), arguments and (inputs, {})


def find_function(
    session: Session, tree: ast.expr, variables: Mapping[str, Any] | None
) -> tuple[FunctionType, list[Any]]:
    try:
        found = unwrapped(session, _evaluate(session, tree, variables))
    except Exception:
        raise CannotShow(f"unknown name {ast.unparse(tree)!r}; {choices(session)}") from None
    if found is None:
        raise CannotShow(
            f"{ast.unparse(tree)} is not a function from a cell or from your own files; {choices(session)}"
        )
    return found


def parse_request(session: Session, text: str) -> ast.expr:
    try:
        return parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise CannotShow(f"{text!r} is neither a name nor a call; {choices(session)}") from None


def evaluate_arguments(
    session: Session, function: FunctionType, call: ast.Call, variables: Mapping[str, Any] | None
) -> Arguments:
    collector = parse("lambda *args, **keywords: (args, keywords)", mode="eval").body
    with _blaming_arguments(function):
        return _evaluate(session, ast.Call(collector, call.args, call.keywords), variables)


def bind(function: FunctionType, receiver: list[Any], arguments: Arguments) -> Mapping[str, Any]:
    with _blaming_arguments(function):
        bound = inspect.signature(function, follow_wrapped=False).bind(
            *receiver, *arguments[0], **arguments[1]
        )
    bound.apply_defaults()
    return bound.arguments


@contextmanager
def _blaming_arguments(function: FunctionType) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise CannotShow(f"bad arguments for {function.__qualname__}: {cause}") from None
