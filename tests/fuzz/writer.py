"""Writes a random session: helpers, a hot loop, and runs of it with disturbances between."""

import random
import re

from . import grammar, rare_ops
from .array_programs import ArrayPrograms
from .loop_nests import LoopNests
from .row_loops import RowLoops
from .templates import filled, indented, logged
from .time_steps import TimeSteps

_ITERATIONS = 16
#: One session in this many gets optimised code, which takes several times as long to make.
POLISHED = 8
#: One session in so many has loops that suit a team, and one has a time loop that suits a sprint.
_ROWS, _STEPS = 23, 29
#: One in this many also draws on the rarer ops.
_RARE = 3
#: And one in this many is whole-array code.
_ARRAYS = 5


def session(seed):
    """Only optimised code has lanes, so some of those sessions have the loops that suit them."""
    if seed % _ROWS == _ROWS - 1:
        return RowLoops(seed).session()
    if seed % _STEPS == _STEPS - 1:
        return TimeSteps(seed).session()
    is_nest, has_arrays = seed % (4 * POLISHED) == 0, seed % _ARRAYS == 0
    return (LoopNests if is_nest else ArrayPrograms if has_arrays else Writer)(seed).session()


def _variables(source):
    return [name for name in grammar.START if re.search(rf"(?<![.'\w]){name}\b(?!')", source)]


def _start(source, given=""):
    names = [name for name in _variables(source) if name not in given]
    return "; ".join(f"{name} = {grammar.START[name]}" for name in names) or "pass"


class Writer:
    def __init__(self, seed):
        self.random, self._loops = random.Random(seed), 0
        themes = {"numbers", *self.random.sample(sorted(grammar.THEMES), self.random.randint(1, 3))}
        marks = [mark for theme, found in grammar.MARKS.items() if theme not in themes for mark in found]

        def suited(templates):
            return [t for t in templates if not any(mark in t for mark in marks)] or templates

        self._sorts = {
            sort: [leaves[:], suited(others)[:]] for sort, (leaves, others) in grammar.SORTS.items()
        }
        self._statements = [line for theme in sorted(themes) for line in grammar.THEMES[theme]]
        self._calls, self._generators = [], []
        if seed % _RARE == 1:
            for sort, (leaves, others) in rare_ops.SORTS.items():
                common = self._sorts.get(sort, [leaves, []])
                self._sorts[sort] = [common[0], common[1] + suited(others) * 2]
            self._statements += [line for theme in sorted(themes) for line in rare_ops.THEMES.get(theme, ())]

    def fill(self, templates, depth=2):
        return filled(self.random, templates, self._sorts, depth, self._own_functions)

    def _own_functions(self, sort, depth):
        if sort == "N" and self._calls and depth and self.random.random() < 0.15:
            return self._calls
        return self._generators if sort == "G" else None

    def _block(self, depth, jumps, most=3):
        count = self.random.randint(1, most)
        return indented("\n".join(self._statement(depth, jumps) for _ in range(count)))

    def _statement(self, depth, jumps):
        roll = self.random.random()
        if depth and roll < 0.16:
            otherwise = f"\nelse:\n{self._block(depth - 1, jumps, 2)}" if roll < 0.08 else ""
            return f"{self.fill(['if $T$:'])}\n{self._block(depth - 1, jumps, 2)}{otherwise}"
        if depth and roll < 0.27:
            return self._loop(depth - 1, jumps)
        if depth and roll < 0.32:
            return self._protected(depth - 1, jumps)
        if jumps and roll < 0.38:
            return f"{self.fill(['if $T$:'], 1)}\n    {self.fill(jumps)}"
        return self.fill(self._statements)

    def _protected(self, depth, jumps):
        body = (
            f"{self._block(depth, jumps, 2)}\n    {self.fill(grammar.FAILURES)}\n{self._block(0, jumps, 1)}"
        )
        if self.random.random() < 0.3:
            heads = ["Manager(True) as $V$", "Manager(False), Manager(i > 9)", "np.errstate(all='ignore')"]
            return f"with {self.fill(heads)}:\n{body}"
        handler = self.fill(
            ["except ArithmeticError:", "except Exception as error:\n    log.append(repr(error))"]
        )
        clauses = [
            f"{handler}\n{self._block(0, jumps, 1)}",
            f"else:\n{self._block(0, jumps, 1)}",
            f"finally:\n{self._block(0, [], 1)}",
        ]
        chosen = self.random.choice([clauses[:1], clauses[:2], clauses, clauses[::2], clauses[2:]])
        return "\n".join(["try:", body, *chosen])

    def _loop(self, depth, jumps):
        self._loops += 1
        counter = f"k{self._loops}"
        head = self.fill([*grammar.LOOPS, f"{counter} = 0\nwhile ({counter} := {counter} + 1) < 9:"])
        otherwise = f"\nelse:\n{self._block(0, jumps, 1)}" if self.random.random() < 0.2 else ""
        return f"{head}\n{self._block(depth, [*jumps, 'break', 'continue'], 2)}{otherwise}"

    def _function(self, name, body):
        return f"def {name}(a, i, d=2):\n    global g, h, field\n    {_start(body, given='ad')}\n{body}"

    def _helper(self):
        body = self._block(1, ["return $N$"], 2) + self.fill(["\n    return $N$"])
        return self._function("helper", body)

    def _generator(self):
        inner = f"{self._block(1, ['yield $N$', 'continue', 'return'], 2)}\n    {self.fill(['yield $N$'])}"
        loop = f"{self.fill(['for $V$ in range(i % 4):', 'for $V$ in $X$:'])}\n{inner}"
        return self._function("produce", indented(f"{self.fill(['yield $N$'])}\n{loop}"))

    def session(self):
        """Its cells. The first is always the prelude."""
        cells = [grammar.PRELUDE, self._generator()]
        self._generators = ["produce($N$, i)"]
        cells.append(self._helper())
        # A later version is written now, so that it cannot call itself.
        disturbances = [*grammar.DISTURBANCES, *[self._helper()] * 9]
        self._calls = ["helper($N$, i)", "helper(i=i, a=$N$)"]
        in_function = self.random.random() < 0.6
        jumps = ["continue", "continue", "break", *["return $N$"] * in_function]
        body = f"{self._block(2, [], 2)}\n{self._block(2, jumps, 2)}"
        run = f"{_start(body)}\nfor i in range({_ITERATIONS}):\n{body}"
        if in_function:
            variables = f"[{', '.join(_variables(body))}]"
            cells.append("def main():\n    global g, h, field\n" + logged(run, variables))
            run = "main()"
        cells.append(run)
        for _ in range(self.random.randint(1, 2)):
            relevant = [line for line in disturbances if self._concerns(line, cells)]
            cells += [self.random.choice(relevant or disturbances), run]
        return cells

    def _concerns(self, disturbance, cells):
        """Whether the hot code mentions what it changes."""
        name = disturbance.removeprefix("def ").removeprefix("del ").replace("(", " ").replace("[", " ")
        return any(name.replace(".", " ").split()[0] in cell for cell in cells[3:])
