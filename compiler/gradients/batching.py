"""A weight that a loop multiplies by has its adjoint added to once for several rounds.

Each round's term is a product as large as the weight, of two thin factors. Those are stacked instead, and one
longer product does the work of many at the speed of BLAS.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from .flat import Block, G, Loop, Role, Step, Var
from .lines import Line

#: The length of the stacked factors. They stay in the cache, and BLAS gains little from more.
_ROWS = 128
#: From this many multiplications OpenBLAS wakes its threads, and waits milliseconds if a core is busy.
_THREADED = 1 << 19
#: A smaller weight, or fewer rounds, does not repay the copies.
_LEAST_ELEMENTS, _LEAST_ROUNDS = 1024, 4
_FACTOR = r"(\w+__\d+)"
#: The terms that sum over a factor's rows or columns, or are outer products: the axes of each that is summed.
_PRODUCTS = {
    re.compile(rf"{_FACTOR}\.T @ {_FACTOR}"): (2, ""),
    re.compile(rf"{_FACTOR} @ {_FACTOR}\.T"): (2, ".T"),
    re.compile(rf"{_FACTOR}\[:, None\] \* {_FACTOR}"): (1, ""),
}


class Factor(NamedTuple):
    #: An expression for a vector, or for a matrix whose rows are summed over.
    text: str
    shape: tuple[int, ...]


class Batch:
    """The stacks of one loop, which runs backwards to round zero."""

    def __init__(self, loop: Loop, variables: dict[str, Var], name: Callable[[str], str]) -> None:
        self._loop, self._variables, self._name = loop, variables, name
        self._stacks: dict[tuple[Block, str, int], str] = {}
        #: What makes the stacks. They start as zeros, since the first batch may be short.
        self.preamble: list[Line] = []
        #: By the number of rounds in a batch: each weight, and its term.
        self.terms: dict[int, list[tuple[Var, str]]] = {}

    def stack(
        self, step: Step, block: Block, weight: Var, term: str, written: Callable[[str], str]
    ) -> list[Line] | None:
        """The lines that put this round's factors by, or None if the term is to be added at once."""
        factors = self._factors(step, term) if self._is_fixed(weight) else None
        if factors is None:
            return None
        rows, elements = math.prod(factors[0].shape[:-1]), math.prod(factor.shape[-1] for factor in factors)
        rounds = (_ROWS if rows * elements >= _THREADED else min(_ROWS, (_THREADED - 1) // elements)) // rows
        if self._loop.count.isdigit() and (count := int(self._loop.count)) and rounds:
            rounds = math.ceil(count / math.ceil(count / rounds))
        if rounds < _LEAST_ROUNDS or elements < _LEAST_ELEMENTS:
            return None
        lines: list[Line] = []
        left, right = (
            self._stacked(block, Factor(written(text), shape), rounds, lines) for text, shape in factors
        )
        self.terms.setdefault(rounds, []).append((weight, f"{left}.T @ {right}"))
        return lines

    def clearing(self, rounds: int) -> list[Line]:
        """What follows a batch's products. A round may skip the arm that fills a stack."""
        return [
            Line(f"{stack}[:] = 0.0", changes=(stack,))
            for (block, _, length), stack in self._stacks.items()
            if length == rounds and block.owner is not self._loop
        ]

    def _is_fixed(self, weight: Var) -> bool:
        while (step := weight.step) and step.base and step.role is Role.VIEW and step.suffix == ".T":
            weight = step.base
        return weight.kind.is_array and self._loop not in weight.block.loops

    def _factors(self, step: Step, term: str) -> list[Factor] | None:
        for pattern, (rank, turn) in _PRODUCTS.items():
            if (found := pattern.fullmatch(term)) is None or step.role is not Role.COMPUTE:
                continue
            factors = []
            for name in found.groups():
                var = step.out if name == G else self._variables.get(name)
                if var is None or not var.kind.is_array or "c" in var.kind.letters:
                    return None
                shape = tuple(extent for extent in var.kind.shape if extent)
                if not len(shape) == len(var.kind.shape) == rank:
                    return None
                factors.append(Factor(name + turn, shape[::-1] if turn else shape))
            return factors
        return None

    def _stacked(self, block: Block, factor: Factor, rounds: int, lines: list[Line]) -> str:
        text, shape = factor
        if (key := (block, text, rounds)) not in self._stacks:
            stack = self._stacks[key] = self._name("stack")
            rows, place = math.prod(shape[:-1]), f"{self._loop.counter} % {rounds}"
            if len(shape) > 1:
                place = f"{place} * {rows} : {place} * {rows} + {rows}"
            self.preamble.append(Line(f"{stack} = np.zeros({(rounds * rows, shape[-1])})", changes=(stack,)))
            lines.append(Line(f"{stack}[{place}] = {text}", changes=(stack,)))
        return self._stacks[key]
