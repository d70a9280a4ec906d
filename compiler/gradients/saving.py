"""What the backward sweep needs of the forward one: each value is computed again, or saved.

Outside loops a saved value is just a variable. A loop has tables, with a row for each round: one for all its
numbers and one for each array. So saving allocates nothing, and the tables serve the next call too.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..ir.types import MAX_KNOWN_EXTENT, MAX_TINY
from .analysis import Analysis
from .flat import INT, NAME, Block, Branch, Flat, Kind, Loop, Role, Step, Unsupported, Var, stem_of
from .lines import Line, head

_DOUBLES = frozenset({float, np.float64})
_WAVE = re.compile(r"\b(?:np|math)\.(?:sin|cos)\((\w+)\)")
#: A table that cannot be sized in advance grows by its length and this much.
_LEAST_GROWTH = 64


@dataclass
class _Tables:
    row: str
    #: The table of numbers, and how many columns it has.
    numbers: str = ""
    columns: int = 0
    #: For each table, the shape and the type of a row.
    arrays: dict[str, tuple[tuple[int, ...], str]] = field(default_factory=dict)


class Saving:
    def __init__(self, flat: Flat, analysis: Analysis) -> None:
        self._flat, self._analysis = flat, analysis
        self._needed: defaultdict[Block, dict[Var, None]] = defaultdict(dict)
        self._shapes: dict[Var, Var] = {}
        self._tables: dict[Loop, _Tables] = {}
        #: For a value that a table of numbers holds: its place there, and the line that stores it.
        self._stores: dict[Var, tuple[str, Line]] = {}
        #: The copies to take before a step, and after it.
        self.before: defaultdict[Step, dict[Var, Var]] = defaultdict(dict)
        self.after: defaultdict[Step, dict[Var, Var]] = defaultdict(dict)
        #: What each block of the forward sweep ends with.
        self.endings: defaultdict[Block, list[Line]] = defaultdict(list)
        #: What the forward sweep starts with.
        self.preamble: list[Line] = []
        #: The variables that the backward sweep is given, and those of them that are tables of numbers.
        self.passed: list[str] = []
        self.tables: list[str] = []
        self.empty_tables: list[str] = []

    def available(self, text: str, step: Step | None = None) -> str:
        """`text` for the backward sweep. Its arrays are as `step` saw them, or only their sizes count."""

        def name(found: re.Match[str]) -> str:
            whole, stem, is_shape = found.group(0, 1, 2)
            if (var := self._flat.variables.get(stem)) is None:
                return whole
            var = self._shape_of(var) if is_shape else self._as_seen_by(var, step) if step else var
            self._needed[var.block][var] = None
            return var.name

        return NAME.sub(name, _WAVE.sub(partial(self._taken_early, step), text) if step else text)

    def _taken_early(self, step: Step, call: re.Match[str]) -> str:
        """A recurrence waits for each sine in turn. Its cosine costs less meanwhile than afterwards."""
        block, operand = self._analysis.points[step].block, self._flat.variables.get(call[1])
        if not block.loops or operand is None or not operand.kind.classes <= _DOUBLES:
            return call[0]
        slope = self._flat.new("slope", Kind.of(np.float64(0)), block)
        self.endings[block].append(Line(call[0], slope.name))
        return slope.name

    def _shape_of(self, array: Var) -> Var:
        if array not in self._shapes:
            self._shapes[array] = shape = self._flat.new("shape", Kind(frozenset({tuple})), array.block)
            text = f"np.shape({array})" if array.kind.optional else f"{array}.shape"
            self.endings[array.block].append(Line(text, shape.name))
        return self._shapes[array]

    def _as_seen_by(self, var: Var, step: Step) -> Var:
        point = self._analysis.points[step]
        if not var.kind.is_array or not self._analysis.is_written_after(var, point):
            return var
        copies = (self.after if var is step.out else self.before)[step]
        if var not in copies:
            kind = Kind(var.kind.classes, var.kind.dtype, var.kind.shape)
            copies[var] = self._flat.new(f"old_{stem_of(var.name)}", kind, point.block)
        return copies[var]

    def copying(self, source: Var, copy: Var) -> Line:
        """A copy that has a table goes straight there."""
        if copy in self._stores:
            place, store = self._stores[copy]
            self.endings[copy.block].remove(store)
            return Line(f"{place} = {source}", changes=store.changes)
        return Line(f"{source}.copy()", copy.name, changes=(copy.name,))

    def loads(self, block: Block) -> list[Line]:
        """What the reversed block starts with. Its own lines must have been written."""
        loop, lines = next(iter(block.loops), None), list[Line]()
        needed, done = self._needed[block], set[Var]()
        wanted = set(needed)

        def load(var: Var) -> None:
            if var in done or (loop is not None and var is loop.counter):
                return
            done.add(var)
            if loop is None:
                lines.extend(self._pass_on(var))
            elif var.step is not None and self._is_recomputed(var, loop, wanted):
                for operand in self._flat.read_by(var.step.text):
                    self._needed[operand.block][operand] = None
                    if operand.block is block:
                        load(operand)
                lines.append(Line(var.step.text, var.name))
            else:
                lines.append(Line(self._save(var, loop), var.name))

        for var in list(needed):
            load(var)
        return lines

    def _is_recomputed(self, var: Var, loop: Loop, wanted: set[Var], depth: int = 0) -> bool:
        step, analysis = var.step, self._analysis
        if step is None or not step.is_cheap or var.kind.is_list or depth > 8:
            return False
        operands, point = self._flat.read_by(step.text), analysis.points[step]
        is_stale = analysis.is_ever_written(var) or any(analysis.is_written_after(x, point) for x in operands)
        if is_stale and step.role is not Role.VIEW:
            return False

        def is_free(operand: Var) -> bool:
            # What a table gives back is a float: it would round a long integer, and widen a single.
            is_exact = operand.kind.is_array or operand.kind.classes <= _DOUBLES
            if operand.kind.optional:
                return False
            if operand is loop.counter or (
                loop not in operand.block.loops and (is_exact or self._is_exact(operand))
            ):
                return True
            return (operand in wanted and is_exact) or self._is_recomputed(operand, loop, wanted, depth + 1)

        return all(map(is_free, operands))

    def _is_exact(self, outer: Var) -> bool:
        loops = outer.block.loops
        return (
            not loops
            or any(outer is loop.counter for loop in loops)
            or self._is_recomputed(outer, loops[0], set())
        )

    def _pass_on(self, var: Var) -> list[Line]:
        self.passed.append(var.name)
        if var.block is not self._flat.body:
            self.preamble.append(
                Line(f"{var} = {'0.0' if var.kind.is_number else 'None'}", changes=(var.name,))
            )
        is_python_float = var.kind.is_number and float in var.kind.classes and not var.kind.optional
        return [Line(f"{var} = np.float64({var})", changes=(var.name,))] * is_python_float

    def _table(self, stem: str) -> str:
        self.passed.append(name := self._flat.new(stem, INT, self._flat.body).name)
        return name

    def _save(self, var: Var, loop: Loop) -> str:
        """Gives the expression that reads it back."""
        if loop not in self._tables:
            is_outermost = len(loop.blocks[0].loops) == 1
            self._tables[loop] = _Tables(loop.counter.name if is_outermost else self._table("row"))
        tables, kind = self._tables[loop], var.kind
        if kind.is_number and not kind.optional and "c" not in kind.letters:
            table = tables.numbers = tables.numbers or self._table("numbers")
            place, tables.columns = f"{table}[{tables.row}, {tables.columns}]", tables.columns + 1
            tables.arrays[table] = (tables.columns,), "float64"
            read = f"{place} != 0" if kind.letters == {"b"} else place if kind.is_inexact else f"int({place})"
        else:
            table = self._table(f"all_{stem_of(var.name)}")
            place = read = f"{table}[{tables.row}]"
            if kind.is_array and None not in kind.shape and not kind.optional:
                tables.arrays[table] = kind.shape, kind.dtype.name  # type: ignore[assignment]
            else:
                self.preamble.append(Line(f"{table} = {{}}", changes=(table,)))
        self.endings[var.block].append(store := Line(f"{place} = {var}", changes=(table,)))
        if table in tables.arrays:
            self._stores[var] = place, store
        return read

    def row_of(self, loop: Loop) -> str:
        """The counter of its rounds in all its runs, if it needs one."""
        tables = self._tables.get(loop)
        return tables.row if tables is not None and tables.row != loop.counter.name else ""

    def room_for(self, loop: Loop) -> tuple[list[Line], list[Line]]:
        """What makes its tables long enough: before the loop, and at the top of its body."""
        if (tables := self._tables.get(loop)) is None:
            return [], []
        if row := self.row_of(loop):
            self.preamble.append(Line(f"{row} = 0", changes=(row,)))
        around = loop.blocks[0].loops
        is_regular = all(not other.stop and other.count for other in around)
        is_sure = not any(
            isinstance(block.owner, Branch) and block.loops for block in loop.blocks[0].outwards()
        )
        is_counted = bool(loop.count) and not loop.stop
        before, top = list[Line](), list[Line]()
        for table, (shape, dtype) in tables.arrays.items():
            empty = partial(_empty_table, shape, dtype)
            self.tables.append(table)
            if is_regular and is_sure and all(other.count.isdigit() for other in around):
                self.empty_tables.append(empty(str(math.prod(int(other.count) for other in around))))
                continue
            self.empty_tables.append(empty(str(_least_rows(shape))))
            if is_regular and not row:
                rows, longer = loop.count, empty(loop.count)
            else:
                rows = f"{tables.row} + {loop.count if is_counted else 1}"
                longer = f"np.concatenate(({table}, {empty(f'{rows} + {_LEAST_GROWTH}')}))"
            growth = head(f"if len({table}) < {rows}", [Line(f"{table} = {longer}", changes=(table,))])
            (before if is_counted else top).append(growth)
        return before, top


def _least_rows(shape: tuple[int, ...]) -> int:
    """A shorter table would have a type of its own, and the sweeps would be compiled again once it grew."""
    return max(MAX_KNOWN_EXTENT, MAX_TINY // max(math.prod(shape), 1)) + 1


def _empty_table(shape: tuple[int, ...], dtype: str, rows: str) -> str:
    return f"np.empty(({rows}, {', '.join(map(str, shape))}){f', np.{dtype}' * (dtype != 'float64')})"


def dims_of(var: Var) -> str:
    """The shape of its adjoint."""
    kind = var.kind
    if kind.is_array:
        if None in kind.shape and kind.optional:
            raise Unsupported("an array of unknown shape may be None")
        return f"{var}_shape" if None in kind.shape else str(kind.shape)
    if None in kind.shape[1:] or kind.optional:
        raise Unsupported("a list holds arrays of unknown or different shapes")
    return f"({f'len({var})' if kind.is_list else kind.shape[0]}, {', '.join(map(str, kind.shape[1:]))})"
