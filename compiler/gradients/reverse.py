"""The reverse-mode transformation: from a flat graph to its forward and backward sweeps."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ..parsing import parse
from . import tidying
from .analysis import Analysis, merge_repeats, prune, root_of
from .batching import Batch
from .flat import INT, NAME, Block, Branch, Flat, G, Loop, Merge, Role, Step, Unsupported, Var, stem_of
from .lines import ANYTHING, Line, assignment, function_text, head, listed, nested
from .saving import Saving, dims_of
from .splitting import split_short_adjoints

#: A term that is infinite somewhere.
_SINGULAR = re.compile(r"/ [^\d]|\*\*|log\(")
_FRESH_CALLS = frozenset({"np.full", "np.where", "np.sum", "np.roll", "np.cross", "np.linalg.solve"})


@dataclass
class Sweeps:
    """`forward(*tables, *inputs)` gives the results and then what is passed on.

    `backward(*seeds, *passed)` gives a gradient for each parameter, and may be called again.
    """

    text: str
    passed: list[str]
    #: Those of `passed` that can serve another call, and what stands for them at first.
    tables: list[str]
    empty_tables: list[str]
    written_inputs: list[Var]


class _Adjoint(NamedTuple):
    name: str
    #: Nothing else has the array, so it may be added to in place.
    is_owned: bool = False
    #: A loop is adding to it, so it must keep its name.
    is_pinned: bool = False


def reverse(flat: Flat, is_differentiated: bool = False) -> Sweeps:
    """`is_differentiated` says that the sweeps will be flattened in their turn."""
    prune(flat)
    merge_repeats(flat, Analysis(flat))
    analysis = Analysis(flat)
    saving = Saving(flat, analysis)
    backward = _Backward(flat, analysis, saving, is_differentiated)
    seeds, reversed_body = backward.run()
    body = _Forward(saving, backward.trips).block(flat.body)
    ending = Line(f"return ({listed([*flat.results, *saving.passed])})")
    body = nested([*saving.preamble, *body, ending])
    reversed_body = nested(tidying.drop_copies(reversed_body, _is_fresh))
    if not is_differentiated:
        gatherer = tidying.Gatherer(backward.owners, flat.variables, backward.name)
        reversed_body = gatherer.run(reversed_body)
        reversed_body[:0] = gatherer.preamble
        tidying.clear_temporaries(body + reversed_body)
        split_short_adjoints(reversed_body, backward.owners, backward.name)
    functions = (
        function_text("forward", [*saving.tables, *(var.name for var in flat.inputs)], body),
        function_text("backward", [*seeds, *saving.passed], reversed_body),
    )
    return Sweeps(
        "\n\n".join(functions), saving.passed, saving.tables, saving.empty_tables, analysis.written_inputs
    )


class _Forward:
    def __init__(self, saving: Saving, trips: dict[Loop, Var]) -> None:
        self._saving, self._trips = saving, trips

    def block(self, block: Block) -> list[Line]:
        lines: list[Line] = []
        for step in block.steps:
            if isinstance(step, Step):
                lines += self._step(step)
            else:
                lines += self._branch(step) if isinstance(step, Branch) else self._loop(step)
        return lines + self._saving.endings[block]

    def _step(self, step: Step) -> list[Line]:
        saving = self._saving
        changes = (ANYTHING,) if step.writes or step.role is Role.EFFECT else ()
        line = Line(step.text, step.out.name if step.out else "", changes, where=step.where)
        before, after = (
            [saving.copying(*pair) for pair in side[step].items()] for side in (saving.before, saving.after)
        )
        return [*before, line, *after]

    def _branch(self, branch: Branch) -> list[Line]:
        then, otherwise = (
            self.block(arm) + assignment((merge.out.name, merge.sources[n]) for merge in branch.merges)
            for n, arm in enumerate(branch.blocks)
        )
        return _choice(branch.test, then, otherwise)

    def _loop(self, loop: Loop) -> list[Line]:
        before, top = self._saving.room_for(loop)
        counter, params = loop.counter.name, [(merge, merge.param or merge.out) for merge in loop.merges]
        body = top + self.block(loop.blocks[0])
        counted = [
            self._saving.row_of(loop),
            "" if loop.count else counter,
            self._trips[loop].name if loop in self._trips else "",
        ]
        body += [Line(f"{name} += 1", changes=(name,)) for name in counted if name]
        before += assignment((name, "0") for name in counted[1:] if name)
        body += assignment((param.name, merge.sources[1]) for merge, param in params)
        body += [head(f"if {loop.stop}", [Line("break")])] if loop.stop else []
        return [
            *before,
            *assignment((param.name, merge.sources[0]) for merge, param in params),
            head(f"for {counter} in range({loop.count})" if loop.count else "while True", body),
            *(Line(param.name, merge.out.name) for merge, param in params),
        ]


def _choice(test: str, then: list[Line], otherwise: list[Line]) -> list[Line]:
    if not then:
        return [head(f"if not {test}", otherwise)] if otherwise else []
    return [head(f"if {test}", then), *([head("else", otherwise)] if otherwise else [])]


@lru_cache(maxsize=1024)
def _is_fresh(term: str) -> bool:
    tree = parse(term, mode="eval").body
    return isinstance(tree, ast.BinOp | ast.UnaryOp) or (
        isinstance(tree, ast.Call) and ast.unparse(tree.func) in _FRESH_CALLS
    )


class _Backward:
    def __init__(self, flat: Flat, analysis: Analysis, saving: Saving, is_differentiated: bool) -> None:
        self._flat, self._analysis, self._saving = flat, analysis, saving
        self._is_differentiated = is_differentiated
        self._adjoints: dict[Var, _Adjoint] = {}
        self._lines: list[Line] = []
        self._where, self._count = "", 0
        self._batches: dict[Loop, Batch] = {}
        #: The variable that each adjoint was named for.
        self.owners: dict[str, Var] = {}
        #: How often a loop went round, where that is not known before.
        self.trips: dict[Loop, Var] = {}

    def run(self) -> tuple[list[str], list[Line]]:
        flat, seeds = self._flat, []
        for source in flat.results:
            seeds.append(self.name("seed"))
            self._hand(source, _Adjoint(seeds[-1]))
        self._steps(flat.body)
        gradients = [self._owned(var) for var in flat.parameters]
        self._lines.append(Line(f"return ({listed(gradients)})"))
        return seeds, self._saving.loads(flat.body) + self._lines

    def name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}__0{self._count}"

    def _name_for(self, var: Var) -> str:
        self.owners[name := self.name(f"d_{stem_of(var.name)}")] = var
        return name

    def _assign(self, var: Var | None, text: str) -> str:
        name = self._name_for(var) if var else self.name("d")
        self._lines.append(Line(text, name, where=self._where))
        return name

    def _change(self, name: str, text: str) -> None:
        self._lines.append(Line(text, changes=(name,), where=self._where))

    def _owned(self, var: Var) -> str:
        """An expression for its adjoint, which nothing else has."""
        if (adjoint := self._adjoints.get(var)) is None:
            return f"np.zeros({self._saving.available(dims_of(var))})" if var.kind.shape else "ZERO"
        return adjoint.name if adjoint.is_owned or not var.kind.shape else f"{adjoint.name}.copy()"

    def _buffer(self, var: Var) -> str:
        """The adjoint of an array, or of a view, as something that can be stored to."""
        if var.step is not None and var.step.role is Role.VIEW:
            assert var.step.base is not None
            return self._buffer(var.step.base) + self._saving.available(var.step.suffix)
        if var not in self._adjoints or not self._adjoints[var].is_owned:
            self._adjoints[var] = _Adjoint(self._assign(var, self._owned(var)), True)
        return self._adjoints[var].name

    def _add(self, var: Var, term: str, is_owned: bool) -> None:
        old = self._adjoints.get(var)
        if root_of(var) is not var:
            self._add_to_part(var, "", term)
        elif old is None:
            is_adjoint = NAME.fullmatch(term) and term not in self._flat.variables
            self._adjoints[var] = _Adjoint(term if is_adjoint else self._assign(var, term), is_owned)
        elif old.is_pinned:
            # Native code would compute `+=` aside, and then copy it.
            self._change(old.name, f"{old.name} = {old.name} + ({term})")
        else:
            self._adjoints[var] = _Adjoint(self._assign(var, f"{old.name} + ({term})"), True)

    def _add_to_part(self, var: Var, suffix: str, term: str, repeats: bool = False) -> None:
        buffer = self._buffer(var)
        text = f"{buffer}{suffix}{'[...]' * (buffer + suffix).endswith('.T')} += {term}"
        self._change(
            self._adjoints[root_of(var)].name,
            f"np.add.at({buffer}, {_index(suffix)}, {term})" if repeats else text,
        )

    def _hand(self, source: str, adjoint: _Adjoint) -> None:
        if self._analysis.is_active(var := self._flat.variables.get(source)):
            self._add(var, adjoint.name, adjoint.is_owned)  # type: ignore[arg-type]

    def _steps(self, block: Block) -> None:
        for step in reversed(block.steps):
            if isinstance(step, Branch):
                self._branch(step)
            elif isinstance(step, Loop):
                self._loop(step)
            else:
                self._where = step.where
                self._step(step)

    def _step(self, step: Step) -> None:
        if step.writes:
            g = self._before_store(step)
        else:
            g = self._adjoints.pop(step.out, None) if step.out and step.role is not Role.VIEW else None
        if g is None:
            return
        if step.role is Role.READ:
            assert step.base is not None
            assert step.out is not None
            suffix = self._saving.available(step.suffix, step)
            # A list that was copied from it may have grown since.
            part = f"{g.name}[:len({self._buffer(step.base)}{suffix})]" if step.out.kind.is_list else g.name
            if self._analysis.is_active(step.base):
                self._add_to_part(step.base, suffix, part, step.repeats)
        terms = [(var, term) for var, term in step.terms if term and self._analysis.is_active(var)]

        def written(term: str) -> str:
            return self._saving.available(term, step).replace(G, g.name)

        for var, term in terms:
            if self._is_batched(step, var, term, written):
                continue
            text = written(term)
            is_number = step.out is not None and not step.out.kind.shape and not var.kind.shape
            if is_number and _SINGULAR.search(term):
                text = self._unless_unused(text, g.name)
            self._add(var, text, _is_fresh(term) or (term == G and g.is_owned and len(terms) == 1))

    def _is_batched(self, step: Step, var: Var, term: str, written: Callable[[str], str]) -> bool:
        """Only a store to an array reads its adjoint within a loop, so without one the additions can wait."""
        point = self._analysis.points[step]
        loops = point.block.loops
        if not loops or self._is_differentiated or self._analysis.is_written_after(var, point):
            return False
        lines = self._batches[loops[0]].stack(step, point.block, var, term, written)
        self._lines += lines or ()
        return lines is not None

    def _batched_additions(self, loop: Loop, batch: Batch) -> list[Line]:
        lines = []
        for rounds, terms in batch.terms.items():
            self._lines = []
            for var, term in terms:
                self._add(var, term, True)
            lines.append(head(f"if {loop.counter} % {rounds} == 0", self._lines + batch.clearing(rounds)))
        return lines

    def _unless_unused(self, term: str, g: str) -> str:
        """The adjoint is zero where the value went unused, and then even an infinite term must be."""
        if not self._is_differentiated:
            return f"{term} if {g} != 0 else ZERO"
        # That test would lose the derivative of an adjoint that only happens to be zero.
        if any(isinstance(step, Branch) for step in self._flat.body.walk()):
            raise Unsupported(
                "an inner gradient's function has both a branch and a term that may be infinite"
            )
        return term

    def _before_store(self, step: Step) -> _Adjoint | None:
        """The adjoint of what was stored."""
        base = step.base
        assert base is not None
        if (old := self._adjoints.get(root := root_of(base))) is None:
            return None
        is_wanted = any(self._analysis.is_active(var) for var, _ in step.terms)
        if root is base and step.suffix in ("", "[:]", "[...]") and not old.is_pinned:
            if step.role is Role.STORE:
                return self._adjoints.pop(root)
            self._adjoints[root] = old._replace(is_owned=old.is_owned and not is_wanted)
            return _Adjoint(old.name)
        suffix = self._saving.available(step.suffix, step)
        place, g = self._buffer(base) + suffix, None
        if is_wanted and step.repeats:
            dims = self._saving.available(dims_of(base))
            g = _Adjoint(self._assign(None, f"{place} * adjoint.last_stores({dims}, {_index(suffix)})"), True)
        elif is_wanted:
            g = _Adjoint(self._assign(None, place + ".copy()" * bool(step.region)), True)
            self._lines[-1].copied = self._adjoints[root].name if step.region else ""
        if step.role is Role.STORE:
            self._change(self._adjoints[root].name, f"{place} = 0.0")
        return g

    def _reversed(self, block: Block, handed: Iterable[tuple[str, _Adjoint]]) -> list[Line]:
        """Its lines are still open, and lack their loads."""
        self._lines = []
        for source, adjoint in handed:
            self._hand(source, adjoint)
        self._steps(block)
        return self._lines

    def _branch(self, branch: Branch) -> None:
        merges = [
            (merge, self._adjoints.pop(merge.out)) for merge in branch.merges if merge.out in self._adjoints
        ]
        outer, before, arms, ends = self._lines, self._adjoints, [], []
        for position, block in enumerate(branch.blocks):
            self._adjoints = dict(before)
            arms.append(
                self._reversed(block, [(merge.sources[position], adjoint) for merge, adjoint in merges])
            )
            ends.append(self._adjoints)
        visible = set(branch.blocks[0].outwards()) - {branch.blocks[0]}
        variables = [var for var in {**ends[0], **ends[1]} if var.block in visible]
        merged = {var: ends[0][var] for var in variables if ends[0].get(var) == ends[1].get(var)}
        names = {var: self._name_for(var) for var in variables if var not in merged}
        for position, block in enumerate(branch.blocks):
            self._adjoints = ends[position]
            arms[position] += assignment((name, self._owned(var)) for var, name in names.items())
            arms[position][:0] = self._saving.loads(block)
        self._adjoints = merged | {var: _Adjoint(name, True) for var, name in names.items()}
        self._lines = outer + (_choice(self._saving.available(branch.test), *arms) if any(arms) else [])

    def _loop(self, loop: Loop) -> None:
        block, merges = loop.blocks[0], self._analysis.active_merges(loop)
        touched = list(self._analysis.touched_by(loop))
        if not touched and not merges:
            return
        pinned = [var for var in touched if var not in self._adjoints or not self._adjoints[var].is_pinned]
        for var in pinned:
            self._adjoints[var] = _Adjoint(self._variable(var), True, True)
        carried = [self._variable(merge.out) for merge in merges]
        outer = self._lines
        batch = self._batches[loop] = Batch(loop, self._flat.variables, self.name)
        body = self._reversed(
            block, [(m.sources[1], _Adjoint(name, True)) for m, name in zip(merges, carried, strict=True)]
        )
        body += assignment(zip(carried, (self._owned(_param(merge)) for merge in merges), strict=True))
        body += self._batched_additions(loop, batch)
        body[:0] = self._saving.loads(block)
        if row := self._saving.row_of(loop):
            body.insert(0, Line(f"{row} -= 1", changes=(row,)))
        if loop.stop:
            self.trips[loop] = self._flat.new("rounds", INT, block.parent)  # type: ignore[arg-type]
        count = self._saving.available(self.trips[loop].name if loop.stop else loop.count)
        last = str(int(count) - 1) if count.isdigit() else f"{count} - 1"
        self._lines = [*outer, *batch.preamble, head(f"for {loop.counter} in range({last}, -1, -1)", body)]
        self._adjoints = {
            var: adjoint for var, adjoint in self._adjoints.items() if loop not in var.block.loops
        }
        for var in pinned:
            self._adjoints[var] = self._adjoints[var]._replace(is_pinned=False)
        for merge, name in zip(merges, carried, strict=True):
            self._adjoints.pop(merge.out, None)
            self._hand(merge.sources[0], _Adjoint(name, True))

    def _variable(self, var: Var) -> str:
        """A name of its own for an adjoint that a loop will change."""
        name = self._name_for(var)
        self._change(name, f"{name} = {self._owned(var)}")
        return name


def _param(merge: Merge) -> Var:
    assert merge.param is not None
    return merge.param


def _index(suffix: str) -> str:
    return f"np.s_{suffix}" if ":" in suffix else f"({suffix[1:-1]})"
