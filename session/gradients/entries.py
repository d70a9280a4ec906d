"""Writes the functions around the sweeps: the guards, the calls of the two, and the shape of the answer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiler.gradients.abstract import Abstract, Const
from ...compiler.gradients.flat import Flat, Unsupported, Var
from ...compiler.gradients.flatten import Flattener
from ...compiler.gradients.inputs import Inputs
from ...compiler.gradients.lines import listed
from ...compiler.gradients.parts import Part
from ...compiler.gradients.reverse import Sweeps
from . import structure, trees

#: Makes the plain function that a gradient is a front for. `otherwise` takes any call.
BIND = """\
def bind(function, otherwise):
    def call(*arguments, **keywords):
        inputs = check(function, arguments, keywords)
        if inputs is None:
            return otherwise(*arguments, **keywords)
        ({inputs}) = inputs
        return gradient({inputs})
    return call
"""


class Transformation(NamedTuple):
    #: The name of the public function.
    kind: str
    argnums: int | tuple[int, ...]

    @classmethod
    def of(cls, kind: str, argnums: Any = 0) -> Transformation:
        has_several = isinstance(argnums, list | tuple | range)
        positions = tuple(argnums) if has_several else (argnums,)
        if not positions or not all(
            isinstance(n, int | np.integer) and type(n) is not bool for n in positions
        ):
            raise TypeError(
                f"argnums must be the position of an argument, or a tuple of them, not {argnums!r}"
            )
        return cls(kind, tuple(map(int, positions)) if has_several else int(argnums))

    @property
    def has_several(self) -> bool:
        return isinstance(self.argnums, tuple)

    @property
    def positions(self) -> tuple[int, ...]:
        return self.argnums if isinstance(self.argnums, tuple) else (self.argnums,)

    @property
    def is_jacobian(self) -> bool:
        return self.kind in ("jacobian", "hessian")


def function_text(name: str, parameters: Sequence[str], lines: Sequence[str]) -> str:
    return "\n    ".join([f"def {name}({', '.join(parameters)}):", *lines]) + "\n"


def check(inputs: Inputs, ending: list[str]) -> str:
    lines = [f"    {name} = {text}" if name else f"    if {text}: return" for name, text in inputs.lines]
    lines = ["try:", *lines, "except (AttributeError, LookupError, TypeError, ValueError):", "    return"]
    return function_text("check", ["function", "arguments", "keywords"], lines + ending)


def _display(inputs: Inputs, cls: type, parts: dict[Any, str]) -> str:
    items = listed(parts.values())
    if issubclass(cls, tuple):
        return f"({items})" if cls is tuple else f"tuple.__new__({inputs.named(cls)}, ({items}))"
    table = f"{{{', '.join(f'{inputs.named(key)}: {text}' for key, text in parts.items())}}}"
    if cls in (list, dict):
        return f"[{items}]" if cls is list else table
    return f"{inputs.named(structure.filled)}({inputs.named(cls)}, {table})"


def around(inputs: Inputs, root: Part, leaf: Callable[[Part], str]) -> str:
    """As `Structure.around`, as an expression."""
    names: dict[Part, str] = {}

    def text(part: Part) -> str:
        if not part.holds_parameters:
            return "None"
        if part.children is None:
            return leaf(part)
        if part in names:
            if not names[part]:
                raise Unsupported("an argument holds itself")
            return names[part]
        names[part] = ""
        display = _display(
            inputs, type(part.thing), {key: text(child) for key, child in part.children.items()}
        )
        names[part] = f"shared__00{len(names)}{id(part)}"
        return f"({names[part]} := {display})" if part in shared else display

    met = [child for part in structure.parts_under(root) for child in (part.children or {}).values()]
    shared = {part for part in met if part.children and met.count(part) > 1}
    return text(root)


def around_result(
    flattener: Flattener, value: Abstract, leaf: Callable[[Abstract], str], depth: int = 0
) -> str:
    if trees.is_leaf(value):
        return leaf(value)
    if depth > 16:
        raise Unsupported("the result holds itself")
    if not trees.has_leaves(flattener, value):
        return "None"
    parts = trees.children(flattener, value) or {}
    return _display(
        flattener.inputs,
        value.cls,
        {k: around_result(flattener, x, leaf, depth + 1) for k, x in parts.items()},
    )


def scalar(value: Abstract) -> Abstract:
    """The result of a function that must give one real number."""
    if isinstance(value, Const) and type(value.value) in (int, float, np.float64):
        return value
    kind = value.kind if isinstance(value, Var) else None
    if kind is None or not kind.is_number or not kind.letters <= set("fiu") or kind.optional:
        raise Unsupported("its result is not one real number")
    return value


def result(position: int) -> str:
    return f"result__00{position}"


def block(result: int, parameter: int) -> str:
    return f"block__00{result}00{parameter:04}"


def _dtype(inputs: Inputs, parameter: Var) -> str:
    (cls,) = parameter.kind.classes
    return inputs.named(parameter.kind.dtype.type if cls is np.ndarray else cls)


def _like(inputs: Inputs, parameter: Var, g: str) -> str:
    """As `backward.like`."""
    if np.ndarray not in parameter.kind.classes:
        return f"{_dtype(inputs, parameter)}({g})"
    is_right = parameter.kind.is_array and parameter.kind.dtype == np.float64
    return g if is_right else f"np.array({g}, {_dtype(inputs, parameter)})"


def swept(inputs: Inputs, flat: Flat, sweeps: Sweeps, outputs: list[Abstract]) -> list[str]:
    """Sets each `result`, and its `block` for each parameter. An array takes a sweep for each element."""
    results = list(map(result, range(len(outputs))))
    rows = [f"row__00{n}" for n in range(len(flat.parameters))]
    given = listed([*sweeps.tables, *(var.name for var in flat.inputs)])
    lines = [f"({listed([*results, *sweeps.passed])}) = forward({given})"]
    is_array = [isinstance(output, Var) and output.kind.is_array for output in outputs]
    for position, own in enumerate(results):
        seeds = [
            f"np.zeros({x}.shape)" if wide else "ZERO" for x, wide in zip(results, is_array, strict=True)
        ]
        seeds[position] = f"unit.reshape({own}.shape)" if is_array[position] else "ONE"
        sweep = f"({listed(rows)}) = backward({listed([*seeds, *sweeps.passed])})"
        blocks = [(block(position, n), rows[n], var) for n, var in enumerate(flat.parameters)]
        if not is_array[position]:
            lines += [sweep, *(f"{name} = {_like(inputs, var, row)}" for name, row, var in blocks)]
            continue
        lines += [
            *(
                f"{name} = np.empty(({own}.size,) + np.shape({x}), {_dtype(inputs, x)})"
                for name, _, x in blocks
            ),
            f"for element in range({own}.size):",
            f"    unit = np.zeros({own}.size)",
            "    unit[element] = 1.0",
            f"    {sweep}",
            *(f"    {name}[element] = {row}" for name, row, _ in blocks),
            *(f"{name} = {name}.reshape({own}.shape + np.shape({var}))" for name, _, var in blocks),
        ]
    return lines
