"""Writes the function that leads to the sweeps: its guards, the two calls, and the shape of the answer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compiler.gradients.abstract import Abstract, Const, Thing
from ...compiler.gradients.flat import Unsupported, Var
from ...compiler.gradients.flatten import Flattener
from ...compiler.gradients.inputs import Inputs
from ...compiler.gradients.parts import Part
from ...compiler.gradients.reverse import Sweeps
from . import structure, world

#: What an entry gives if its guards fail, and if they pass but the call is one for the tape.
MISS, TAPE = (type(name, (), {})() for name in ("Miss", "Tape"))


def guards(inputs: Inputs) -> list[str]:
    lines = [f"    {name} = {text}" if name else f"    if {text}: return MISS" for name, text in inputs.lines]
    return ["try:", *lines, "except (AttributeError, LookupError, TypeError, ValueError):", "    return MISS"]


def read_whole(flattener: Flattener, value: Abstract, seen: set[Thing]) -> None:
    """Guard all of an argument, since its gradient has a place for each parameter, used or not."""
    if isinstance(value, Thing):
        if value in seen or (value.part is None and not isinstance(value.real, list | dict)):
            return
        seen.add(value)
        if value.cls not in (list, dict) and isinstance(value.real, list | dict):
            raise Unsupported("an argument has a subclass of list or dict")
    for child in (world.children(flattener, value) or {}).values():
        read_whole(flattener, child, seen)


def _display(inputs: Inputs, cls: type, parts: dict[Any, str]) -> str:
    items = "".join(f"{text}, " for text in parts.values())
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
    if world.is_leaf(value):
        return leaf(value)
    if depth > 16:
        raise Unsupported("the result holds itself")
    if not any(world.leaves(flattener, value, "", set())):
        return "None"
    parts = world.children(flattener, value) or {}
    return _display(
        flattener.inputs,
        value.cls,
        {k: around_result(flattener, x, leaf, depth + 1) for k, x in parts.items()},
    )


def like(inputs: Inputs, parameter: Var, g: str) -> str:
    """As `backward.like`."""
    (cls,) = parameter.kind.classes
    if cls is not np.ndarray:
        return f"{inputs.named(cls)}({g})"
    is_right = parameter.kind.is_array and parameter.kind.dtype == np.float64
    return g if is_right else f"np.array({g}, {inputs.named(parameter.kind.dtype.type)})"


def listed(names: Sequence[str]) -> str:
    return "".join(f"{name}, " for name in names)


def forward_call(flattener: Flattener, sweeps: Sweeps, results: list[str], reuses: bool) -> list[str]:
    lines = []
    if sweeps.tables:
        empty = f"({listed(sweeps.empty_tables)})"
        lines.append(f"{listed(sweeps.tables)} = {f'SPARE.pop() if SPARE else {empty}' if reuses else empty}")
    given = listed([*sweeps.tables, *(var.name for var in flattener.flat.inputs)])
    return [*lines, f"({listed([*results, *sweeps.passed])}) = forward({given})"]


def jacobian_rows(
    flattener: Flattener, sweeps: Sweeps, outputs: list[Abstract], results: list[str]
) -> list[str]:
    """Sets `block_{result}_{parameter}`."""
    parameters, lines = flattener.flat.parameters, list[str]()
    rows = [f"row_{n}" for n in range(len(parameters))]
    is_array = [isinstance(output, Var) and output.kind.is_array for output in outputs]
    for position, result in enumerate(results):
        seeds = [
            f"np.zeros({other}.shape)" if wide else "ZERO"
            for other, wide in zip(results, is_array, strict=True)
        ]
        seeds[position] = f"unit.reshape({result}.shape)" if is_array[position] else "ONE"
        sweep = f"({listed(rows)}) = backward({listed([*seeds, *sweeps.passed])})"
        blocks = [f"block_{position}_{n}" for n in range(len(parameters))]
        triples = list(zip(blocks, rows, parameters, strict=True))
        if not is_array[position]:
            lines += [
                sweep,
                *(f"{block} = {like(flattener.inputs, var, row)}" for block, row, var in triples),
            ]
            continue
        lines += [
            f"{block} = np.empty(({result}.size,) + np.shape({var}), np.result_type({var}))"
            for block, _, var in triples
        ]
        lines += [
            f"for element in range({result}.size):",
            f"    unit = np.zeros({result}.size)",
            "    unit[element] = 1.0",
        ]
        lines += [f"    {sweep}", *(f"    {block}[element] = {row}" for block, row, _ in triples)]
        lines += [f"{block} = {block}.reshape({result}.shape + np.shape({var}))" for block, _, var in triples]
    return lines


def is_scalar(value: Abstract) -> bool:
    if isinstance(value, Const):
        return type(value.value) in (int, float, np.float64)
    return (
        isinstance(value, Var)
        and value.kind.is_number
        and value.kind.letters <= set("fiu")
        and not value.kind.optional
    )
