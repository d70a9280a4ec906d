"""Writes sessions of loops over array elements, such as run in lanes: with aliases, edges and bad values."""

import random
import re

from support import Bytecode

from .templates import filled_evenly, indented, logged

_PRELUDE = """
import math
import numpy as np

log = []
def fresh(dtype, *odd):
    made = (np.sin(np.arange(160) * 1.7) * 9 + 2).astype(dtype if dtype != "u1" else "i1").astype(dtype)
    for position, value in odd:
        made[position] = value
    return made
"""
_HELPERS = """
class Box:
    def __init__(self, a, c):
        self.a, self.c, self.rate = a, c, 0.75
    def scaled(self, j):
        return self.a[j] * self.rate

def orbit(x, limit):
    for step in range(limit):
        if x > 7:
            return step
        x = x * 1.3 + 0.4
    return -1
"""
_DTYPES = ("f8",) * 9 + ("f4", "f4", "i8", "i8", "i4", "u1", "?", "c16")
_VIEWS = ("[:70]",) * 5 + ("[1:71]", "[3:73]", "[9:79]", "[:140:2]", "[1:141:2]", "[69::-1]", "[75:5:-1]")
_SORTS = {
    "J": ["j"] * 8
    + ["j + 1", "j - 1", "j - 9", "n - 1 - j", "(j + 1) % n", "(j - 1) % n", "-1 - j", "j // 2"]
    + ["order[j]", "5", "i", "j * j % n"],
    "A": ["a", "a", "b", "b", "c", "box.a", "box.c"],
    "V": ["x", "y"],
    "N": ["$A$[$J$]"] * 6
    + ["grid[i, $J$]", "grid[$J$, i]", "grid[$J$][2]", "grid[i - 1][j]", "j", "j", "x", "x", "y", "w", "2"]
    + ["0.3", "(j * 0.37)", "(j - 30)", "(j * big)", "box.rate", "box.scaled(j)"],
    "E": ["($E$ + $E$)", "($E$ - $E$)", "($E$ * $E$)"] * 3
    + [
        "($E$ / (1 + abs($N$)))",
        "($E$ / $A$[j])",
        "($E$ / 3)",
        "($E$ // 3)",
        "($E$ % (j + 1))",
        "$N$ ** 2",
        "-$N$",
        "abs($E$)",
        "max($E$, $N$)",
    ]
    + [
        "min($N$, w)",
        "($E$ if $T$ else $N$)",
        "math.sqrt(abs($E$))",
        "np.sqrt($E$)",
        "np.exp($N$)",
        "int($E$)",
    ]
    + ["math.sin($E$)", "np.maximum($N$, $N$)", "float($E$)", "orbit($N$, 9)", "(j << j % 70)", "round($N$)"]
    + ["((j ^ big) * 3 >> 2)", "(complex(j, 1) * $N$).imag", "($T$)", "np.log($N$)", "(big // (j + i - 70))"],
    "T": ["$N$ > $N$", "$N$ < 4", "j % 3", "j > 0", "i", "j == 37", "$N$ > 0 and $N$ < 9", "not j < 60"],
}
_STORES = [
    "$A$[$J$] = $E$",
    "c[j] = $E$",
    "c[j] += $E$",
    "grid[i, j] = $E$",
    "grid[j, i] *= $N$",
    "$V$ = $E$",
]
_SERIAL = [
    "total += $E$",
    "total = max(total, $E$)",
    "log.append($E$)",
    "log.append(x is w)",
    "box.rate = j / 9",
]
_INNER = (
    "x = 0\nfor k in range(n):\n    x += $A$[k] * $E$",
    "x = 0.5\nfor k in range(j + 1, n):\n    x += $A$[k] / (2 + abs($N$))",
    "for k in range(j % 5):\n    if $T$:\n        break\n    y = $E$\ny = k",
    "x, k = $N$, 0\nwhile abs(x) < 50 and k < 20:\n    x = x * 1.5 + $N$\n    k += 1",
    "y = 0\nfor k in $A$:\n    if k > $N$:\n        continue\n    y += 1",
    "x = 1.0\nfor k in range(j % 4):\n    for m in range(3):\n        x += grid[m, k] * $N$",
    "for k in range(2, j):\n    if j % k == 0:\n        x = k\n        break\nelse:\n    x = -1.5",
)
_HEADS = ["j in range(n)"] * 4 + [
    "j in range(1, n - 1)",
    "j in range(n - 2, 0, -1)",
    "j in range(i, n - 1, 2)",
    "j, y in enumerate(a[:n])",
    "j, y in zip(range(n), reversed(b))",
]


class LoopNests:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def _fill(self, templates):
        return filled_evenly(self.random, templates, _SORTS, {"E": _SORTS["N"]})

    def _statement(self, statements):
        roll = self.random.random()
        if roll < 0.1:
            return self._fill(["if $T$:\n    continue"] * 3 + ["if j > 50 + i:\n    break"])
        if roll < 0.3:
            arms = [indented(self._fill(statements)) for _ in range(1 + (roll < 0.2))]
            return self._fill(["if $T$:\n"]) + "\nelse:\n".join(arms)
        return self._fill(statements)

    def _data(self, dtypes):
        choose, lines = self.random.choice, []
        for name, dtype in zip("abc", dtypes, strict=True):
            odd = [0, 1e30, "np.inf", "np.nan"] if dtype[0] in "fc" else [0, 127]
            planted = f", ({self.random.randrange(70)}, {choose(odd)})" * (self.random.random() < 0.3)
            is_shared = name != "a" and dtype == dtypes[0] and self.random.random() < 0.4
            lines += [f"whole_{name} = " + ("whole_a" if is_shared else f"fresh({dtype!r}{planted})")]
            lines += [f"{name} = whole_{name}{choose(_VIEWS)}"]
        lines += ["grid = np.cos(np.arange(4900.0)).reshape(70, 70)" + choose(["", "", ".T"])]
        lines += [f"order, w, big = np.arange(70) * 13 % 70 - 9, 2.5, {choose([7, 7, 2**40, 2**57])}"]
        return Bytecode("\n".join([*lines, "box = Box(a, c)"]))

    def session(self):
        is_map = self.random.random() < 0.5
        statements = _STORES if is_map else [*_STORES, *_SERIAL, *_INNER]
        body = ["x = " + re.sub(r"\bx\b", "w", self._fill(["$E$"]))]
        body += [self._fill(_INNER)] * (not is_map and self.random.random() < 0.6)
        body += [self._statement(statements) for _ in range(self.random.randint(0, 2))]
        body += [self._fill(_STORES[:4] if is_map else [*_STORES[:4], *_SERIAL])]
        head = self._fill(_HEADS)
        body[:0] = [self._fill(["y = $A$[j]", "y = j / 7"])] * (
            ", y" not in head and self.random.random() < 0.9
        )
        inner = f"for {head}:\n" + indented("\n".join(body))
        run = f"total, x, y, k, n = 0, 0.5, 1.5, 0, {self.random.choice([69] * 7 + [70])}\n"
        run += "for i in range(3):\n" + indented(inner)
        cells = [Bytecode(_PRELUDE), _HELPERS]
        if self.random.random() < 0.6:
            cells.append("def main():\n" + logged(run, "(total, x, y, i, j, k)"))
            run = "main()"
        dtypes = [self.random.choice(_DTYPES) for _ in "abc"]
        return [*cells, self._data(dtypes), run, self._data(dtypes), run]
