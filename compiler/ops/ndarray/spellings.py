"""Gives one native form to the several ways of asking NumPy for the same thing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...ir.op import Op
from .. import library


def function_and_method(name: str, parameters: str = "", method_parameters: str | None = None) -> list[Op]:
    own = parameters if method_parameters is None else method_parameters
    return [
        library.function(f"numpy.{name}", f"a, {parameters}"),
        library.function(f"numpy.ndarray.{name}", f"self, {own}"),
    ]


def overload_each(ops: Sequence[Op], schema: str, **traits: Any) -> Callable[[Any], Any]:
    def register(emit: Any) -> Any:
        for op in ops:
            op.overload(schema, **traits)(emit)
        return emit

    return register
