"""Binds the operands of a call to the parameters of a function or an op."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import cache
from typing import Any

from ..ir.op import Op
from ..parsing import parse
from .generic import ITEMS, NAMED


class Default:
    """Stands for a parameter that the call left out."""

    def __init__(self, key: Any) -> None:
        self.key = key


Source = int | Default | list[int] | dict[str, int]


def bind(
    signature: ast.arguments, count: int, keywords: Sequence[str], collects: bool = False
) -> list[Source] | None:
    """For each parameter, which of a call's `count` operands it gets; None if the call would fail.

    A default's key is its position from the end, or its name if it is keyword-only. A `**` parameter is
    bound only if the caller `collects`.
    """
    positional = [arg.arg for arg in (*signature.posonlyargs, *signature.args)]
    keyword_only = [arg.arg for arg in signature.kwonlyargs]
    given = count - len(keywords)
    if (signature.kwarg and not collects) or (given > len(positional) and not signature.vararg):
        return None
    chosen: dict[str, int | Default] = dict(zip(positional, range(given), strict=False))
    collected = {}
    for position, name in enumerate(keywords, given):
        if name in positional[len(signature.posonlyargs) :] + keyword_only:
            if chosen.setdefault(name, position) != position:
                return None
        elif signature.kwarg and name not in (ITEMS, NAMED):
            collected[name] = position
        else:
            return None
    for distance, name in enumerate(positional, -len(positional)):
        chosen.setdefault(name, Default(distance))
    binding: list[Source] = [chosen.get(name, Default(name)) for name in positional + keyword_only]
    binding += [list(range(len(positional), given))] if signature.vararg else []
    return [*binding, collected] if signature.kwarg else binding


@cache
def _signature(op: Op) -> ast.arguments:
    tree = parse(f"lambda {op.parameters}: 0", mode="eval").body
    assert isinstance(tree, ast.Lambda)
    return tree.args


def parameter_names(op: Op) -> list[str]:
    signature = _signature(op)
    return [arg.arg for arg in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)]


def arrange(op: Op, operands: Sequence[Any], keywords: Sequence[str]) -> list[Any] | None:
    """A call's operands in the op's order, with each default as a `Default` of its value."""
    signature = _signature(op)
    if (binding := bind(signature, len(operands), keywords)) is None:
        return None
    defaults: dict[Any, ast.expr | None] = dict(enumerate(signature.defaults, -len(signature.defaults)))
    defaults.update(zip((arg.arg for arg in signature.kwonlyargs), signature.kw_defaults, strict=True))
    arranged: list[Any] = []
    omitted = False
    for source in binding:
        assert not isinstance(source, dict)
        if not isinstance(source, Default):
            found = [operands[n] for n in ([source] if isinstance(source, int) else source)]
            if omitted and found:
                return None
            arranged += found
        elif (default := defaults.get(source.key)) is None:
            return None
        elif (value := ast.literal_eval(default)) is ...:
            omitted = True
        else:
            arranged.append(Default(value))
    return arranged
