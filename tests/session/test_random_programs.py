"""Seeded random notebooks that mix control flow, changing types, objects and errors."""
# ruff: noqa: E501 - The templates read best as rows.

import random
import textwrap

import pytest

from support import assert_same_as_cpython

PRELUDE = """
import math
import numpy as np

class Noisy:
    def __init__(self, name):
        self.name = name
    def __repr__(self):
        return f"Noisy({self.name})"
    def __del__(self):
        log.append(("drop", self.name))
        globals()["drops"] += 1

class Manager:
    def __init__(self, swallows):
        self.swallows = swallows
    def __enter__(self):
        return len(log)
    def __exit__(self, kind, error, traceback):
        log.append(kind)
        return self.swallows

def poke(value):
    globals()["g"] = value
    return 1

log, g, h, drops = [], 3, 0.5, 0
items, pairs = [3, 1, 4, 1, 5], [(1, 2.5), (3, 4.5), (5, 6.5)]
line, grid = np.arange(6.0), np.arange(12).reshape(3, 4)
"""
NUMBERS = ["a", "b", "c", "d"]


class Writer:
    def __init__(self, seed):
        self.random, self.helpers, self.loops = random.Random(seed), [], 0

    def pick(self, *templates):
        """Fill one template in: N is a number, T a test, V a variable."""
        template = self.random.choice(templates)
        fillers = {"N": self.number, "T": self.test, "V": lambda: self.random.choice(NUMBERS)}
        return "".join(fillers[part]() if n % 2 else part for n, part in enumerate(template.split("$")))

    def number(self):
        if self.random.random() < 0.6:
            return self.pick(
                "$V$", "$V$", "$V$", "i", "i", "g", "h", "drops", "1", "2", "7", "-3", "0.5", "True"
            )
        calls = [f"{name}($N$, i)" for name in self.helpers] + [
            f"{name}(i=i, a=$N$)" for name in self.helpers
        ]
        return self.pick(
            *calls, "($N$ + $N$)", "($N$ - $N$)", "($N$ * $N$ % 1000)", "($N$ / (i - 11))", "($N$ // 3)", "-$N$",
            "($N$ if $T$ else $N$)", "($N$ or $N$)", "min($N$, $N$)", "max($N$, $N$)", "abs($N$)", "int($N$)",
            "items[i % 5]", "line[i % 6]", "grid[i % 3, -1]", "grid[i % 3][i % 4]", "len(items)", "line[i // 2]",
            "(lambda x: x + $V$)($N$)", "($N$, $N$)[1]", "(2**62 * (i // 9) // 2**61)", "grid.shape[0]",
        )  # fmt: skip

    def test(self):
        return self.pick(
            "$N$ < $N$", "i % 3 == 0", "i == 9", "i > 6", "$N$", "not $N$", "0 < $N$ <= 5", "o is None",
            "i % 2 and $N$ > 1", "i > 8 or $N$ != $N$",
        )  # fmt: skip

    def block(self, depth, jumps):
        return textwrap.indent(
            "\n".join(self.statement(depth, jumps) for _ in range(self.random.randint(1, 3))), "    "
        )

    def statement(self, depth, jumps):
        roll = self.random.random()
        if depth and roll < 0.2:
            otherwise = f"\nelse:\n{self.block(depth - 1, jumps)}" * (roll < 0.1)
            return f"if {self.test()}:\n{self.block(depth - 1, jumps)}{otherwise}"
        if depth and roll < 0.33:
            return self.loop(depth - 1, jumps)
        if depth and roll < 0.45:
            return self.protected(depth - 1, jumps)
        if jumps and roll < 0.52:
            return f"if {self.test()}:\n    {self.pick(*jumps)}"
        return self.pick(
            "$V$ = $N$", "$V$ = $N$", "$V$ += $N$", "$V$ -= $N$", "$V$, $V$ = $N$, $N$", "h = $N$", "g += 1",
            "items[i % 5] = $N$", "line[i % 6] = $N$", "grid[1, i % 4] += 1", "log.append($N$)", "o = None",
            "log.append((i, $V$))", "o = Noisy(i)", "p = o", "o, p = p, o", "p = grid[i % 3]", "o = [$V$, o]", "p = (o, $V$)",
            "print(i, $N$)", "$V$ = poke($N$)", "assert i != 13, $V$", "$V$, $V$ = pairs[i % 3]",
            "$V$ = sum([x + $V$ for x in (1, 2)])",
        )  # fmt: skip

    def protected(self, depth, jumps):
        failure = self.pick(
            "1 / (i - 9)", "line[6 * (i == 12)]", "math.prod([1, None][: 1 + (i == 10)])", "pass"
        )
        body = f"{self.block(depth, jumps)}\n    {failure}\n{self.block(0, jumps)}"
        if self.random.random() < 0.3:
            return (
                self.pick("with Manager(True) as $V$:", "with Manager(False), Manager(i > 9):") + f"\n{body}"
            )
        handler = self.pick("except ArithmeticError:", "except Exception as e:\n    log.append(repr(e))")
        clauses = [
            f"{handler}\n{self.block(0, jumps)}",
            f"else:\n{self.block(0, jumps)}",
            f"finally:\n{self.block(0, [])}",
        ]
        chosen = self.random.choice([clauses[:1], clauses[:2], clauses, clauses[::2], clauses[2:]])
        return "\n".join(["try:", body, *chosen])

    def loop(self, depth, jumps):
        self.loops += 1
        counter = f"k{self.loops}"
        head = self.pick(
            "for $V$ in range(3):", "for $V$ in range(i, 0, -2):", "for $V$ in line:", "for $V$ in reversed(items):",
            "for $V$, $V$ in enumerate(line, 1):", "for $V$, $V$ in zip(items, range(9)):", "for $V$, $V$ in pairs:",
            "for p in grid:", "for $V$ in map(abs, items):", "for $V$ in {1: 2, 3: 4}:",
            "for $V$ in reversed(range(i)):", f"{counter} = 0\nwhile ({counter} := {counter} + 1) < 9:",
        )  # fmt: skip
        otherwise = f"\nelse:\n{self.block(0, jumps)}" * (self.random.random() < 0.25)
        return f"{head}\n{self.block(depth, [*jumps, 'break', 'continue'])}{otherwise}"

    def helper(self):
        name = f"helper{len(self.helpers)}"
        start = "    global g, h\n    b, c, o, p = 1, 2.0, None, None"
        source = (
            f"def {name}(a, i, d=2):\n{start}\n{self.block(1, ['return $N$'])}\n    return {self.number()}"
        )
        self.helpers.append(name)
        return source

    def notebook(self):
        cells = [PRELUDE, self.helper(), self.helper()]
        start, in_function = "a, b, c, d, o, p = 0, 1, 0.5, 2, None, None", self.random.random() < 0.6
        jumps = ["continue", "break", *["return $N$"] * in_function]
        loop = f"{start}\nfor i in range(16):\n{self.block(2, jumps)}\n{self.block(2, [])}"
        if in_function:
            guarded = f"try:\n{textwrap.indent(loop, '    ')}\nfinally:\n    print(i, a, b, c, d, o, p)\n    o = p = 0"
            cells.append(f"def main():\n    global g, h\n{textwrap.indent(guarded, '    ')}")
        run = ["main()"] if in_function else [loop, "i, a, b, c, d, o, p"]
        return [*cells, *run, *run, "log, g, h, items, line, grid"]


@pytest.mark.parametrize("seed", range(30))
def test_native_code_agrees_with_cpython(seed, both_efforts):
    assert_same_as_cpython(*Writer(seed).notebook(), "for i in range(9):\n    pass", mode="eager")


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_the_interpreter_agrees_with_cpython(seed):
    assert_same_as_cpython(*Writer(seed).notebook(), mode="interpret")
