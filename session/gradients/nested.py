"""Flattens the call of a gradient function: its sweeps are written, and flattened in their turn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

from ...compiler.gradients.abstract import NONE, Abstract, Const, Function, Items, Method, Thing
from ...compiler.gradients.flat import STREAMS, Block, Flat, Step, Unsupported, Var
from ...compiler.gradients.flatten import Flattener
from ...compiler.gradients.inference import kind_of
from ...compiler.gradients.lines import listed
from ...compiler.gradients.reverse import reverse
from . import entries, trees
from .entries import Transformation

#: Given some text and its constants, it gives the function `gradient` in that.
Define = Callable[[str, dict[str, Any]], FunctionType]


def differentiate(
    define: Define,
    transformation: Transformation,
    flattener: Flattener,
    operands: list[Abstract],
    keywords: dict[str, Abstract],
) -> Abstract:
    """`operands` are the function and its arguments."""
    function, *arguments = operands
    if transformation.kind == "hessian":
        function = Method(Const(transformation._replace(kind="grad")), function)
    count = len(arguments)
    positions = [n % count for n in transformation.positions if -count <= n < count]
    if len(set(positions)) < len(transformation.positions):
        raise Unsupported("argnums does not fit a call")
    body, given = Block(parent=flattener.block), dict[Var, Abstract]()
    for n in positions:
        parameter = partial(_parameter, flattener, body, given)
        arguments[n] = trees.mapped(flattener, arguments[n], parameter, partial(_inert, flattener))
        if not trees.has_leaves(flattener, arguments[n]):
            raise Unsupported("an argument has no floats")
    result, parameters = _result(flattener, body, function, arguments, keywords), list(given)
    outputs: list[Abstract] = []
    if transformation.is_jacobian:
        trees.mapped(flattener, result, lambda leaf: outputs.append(leaf) or leaf, _none)  # type: ignore[func-returns-value]
    outputs = outputs or [entries.scalar(NONE if transformation.is_jacobian else result)]
    flat = _detached(flattener.flat, body, given, list(map(flattener.text, outputs)))
    value, *rows = _swept(define, flattener, flat, outputs, list(given.values())).items

    def arranged(row: Items) -> Abstract:
        blocks = dict(zip(parameters, row.items, strict=True))
        wholes = [trees.mapped(flattener, arguments[n], blocks.__getitem__, _none) for n in positions]
        return Items(tuple(wholes)) if transformation.has_several else wholes[0]

    if transformation.is_jacobian:
        return trees.mapped(flattener, result, lambda _: arranged(rows.pop(0)), _none)
    return arranged(rows[0]) if transformation.kind == "grad" else Items((value, arranged(rows[0])))


def _none(_: Abstract) -> Abstract:
    return NONE


def _parameter(flattener: Flattener, body: Block, given: dict[Var, Abstract], leaf: Abstract) -> Var:
    """A variable of its own, so that the same value under another name stays a constant."""
    if (kind := kind_of(leaf)) is None or len(kind.classes) > 1:
        raise Unsupported("a parameter's type varies")
    given[var := flattener.flat.new(getattr(leaf, "name", ""), kind, body)] = leaf
    return var


def _inert(flattener: Flattener, value: Abstract) -> Abstract:
    """Part of an argument with no parameter in it. A method or closure there could reach the originals."""
    if isinstance(value, Function):
        scope = value.graph.scope
        if not scope.free and all(value.default(key) is None for key in (-1, *scope.parameters)):
            return value
    elif isinstance(value, Const | Var):
        return value
    elif (parts := trees.children(flattener, value)) is not None:
        for part in parts.values():
            _inert(flattener, part)
        return value
    raise Unsupported("the argument of an inner gradient holds a method or a closure")


def _result(
    flattener: Flattener,
    body: Block,
    function: Abstract,
    arguments: list[Abstract],
    keywords: dict[str, Abstract],
) -> Abstract:
    outer, before, born = flattener.block, dict(flattener.heap), flattener.make(dict, {}).serial
    flattener.block = body
    try:
        result = flattener.call(function, arguments, keywords)
    finally:
        flattener.block = outer
    for (holder, key), value in flattener.heap.items():
        if isinstance(holder, Thing) and holder.serial < born and before.get((holder, key)) is not value:
            raise Unsupported("an inner gradient's function changes an object")
    if not flattener.jumps:
        raise Unsupported("it always raises")
    return result


def _detached(outer: Flat, body: Block, given: dict[Var, Abstract], results: list[str]) -> Flat:
    """`body` as a graph of its own. What it reads from around it is added to `given`."""
    flat = Flat(
        body, dict(outer.variables), parameters=list(given), results=results, constants=outer.constants
    )
    body.parent, texts, inputs = None, list(results), dict[Var, Var]()
    for step in body.walk():
        if isinstance(step, Step):
            texts += [step.text, step.suffix]
        else:
            texts += step.controls
            texts += [source for merge in step.merges for source in merge.sources]
    for var in dict.fromkeys(var for text in texts for var in outer.read_by(text)):
        if body not in var.block.outwards():
            if not var.kind.is_numeric and not var.kind.classes <= set(STREAMS):
                raise Unsupported("an inner gradient's function reads a list or a string that varies")
            inputs[var] = flat.variables[var.name] = replace(var, block=body, step=None)
            given[inputs[var]] = var
    for step in body.walk():
        if isinstance(step, Step):
            step.rename({}, flat.variables)
            step.base = step.base and inputs.get(step.base, step.base)
            step.shares = [inputs.get(var, var) for var in step.shares]
    flat.inputs = list(given)
    return flat


def _swept(
    define: Define, flattener: Flattener, flat: Flat, outputs: list[Abstract], given: list[Abstract]
) -> Abstract:
    """The first result, and then a row of blocks for each."""
    sweeps = reverse(flat, is_differentiated=True)
    if sweeps.written_inputs:
        raise Unsupported("an inner gradient's function stores to an array that it did not make")
    lines = [f"{table} = {empty}" for table, empty in zip(sweeps.tables, sweeps.empty_tables, strict=True)]
    lines += entries.swept(flattener.inputs, flat, sweeps, outputs)
    width = len(flat.parameters)
    rows = [f"({listed([entries.block(n, k) for k in range(width)])})" for n in range(len(outputs))]
    lines.append(f"return {listed([entries.result(0), *rows])}")
    text = entries.function_text("gradient", [var.name for var in flat.inputs], lines)
    return flattener.call(flattener.accessor(define(f"{sweeps.text}\n\n{text}", flat.constants)), given, {})
