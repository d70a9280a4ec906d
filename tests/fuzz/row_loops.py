"""Writes sessions of loops over rows and columns, such as teams run: independent, or nearly so."""

import random

from support import Bytecode

from .templates import filled_evenly, indented, logged

_PRELUDE = """
import numpy as np

log = []
def fresh(dtype, *odd):
    made = (np.sin(np.arange(1800) * 1.7) * 9 + 2).astype(dtype).reshape(60, 30)
    for position, value in odd:
        made[position] = value
    return made
"""
_HELPERS = """
class Box:
    def __init__(self, a, c):
        self.a, self.c, self.rate = a, c, 0.75
    def scaled(self, i):
        return self.a[i] * self.rate

def smooth(row):
    gaps = row[1:] - row[:-1]
    return np.sqrt(np.sum(gaps * gaps))
"""
_DTYPES = ("f8",) * 6 + ("f4", "i8", "c16")
_VIEWS = ("[:30]",) * 4 + ("[30:]", "[1:31]", "[::2]", "[29::-1]", "[:30].T", "[:30, ::-1]")
_SORTS = {
    "I": ["i"] * 12 + ["i - 1", "i + 1", "k", "k", "k + 1", "-1", "0", "29 - i", "i - 30", "order[i]"],
    "A": ["a"] * 4 + ["b"] * 3 + ["c", "c", "box.a", "box.c"],
    "R": ["$A$[$I$]"] * 4
    + ["$A$[:, $I$]", "$A$[$I$, ::-1]", "a[$I$][order]", "v", "v", "box.scaled(i)", "np.arange(30.0)"]
    + ["b[:5].sum(axis=0)", "c[:k + 1].sum(axis=0)", "np.zeros(30)", "(b @ a[$I$])", "cube[k, $I$]"],
    "X": ["$R$", "($R$ + $X$)", "($R$ * $N$)", "($X$ - $N$)", "np.abs($X$)", "($R$ / $R$)", "np.exp($R$)"],
    "N": [
        *("$A$[$I$, k]", "$A$[k, $I$]", "i", "w", "out[$I$]", "np.sum($X$)", "($R$ @ $R$)", "smooth($R$)"),
        *("np.max(np.abs($R$))", "a[i, :i].sum()", "np.dot(c[i, :k], c[:k, i])", "(7 // (i - 17))"),
        "box.rate",
    ],
    "T": ["i % 3", "i > 20", "i == 11", "abs($N$) > 4", "i < 3"],
}
_STORES = [
    *("c[i] = $X$", "c[i] += $X$", "c[:, i] = $X$", "c[i, k:] -= $X$[k:]", "box.c[i] = $X$", "c[$I$] = $X$"),
    *("out[i] = $N$", "out[$I$] += $N$", "c[k, i] = $N$", "c[i][3] = $N$", "cube[k + 1][i] = $X$"),
    "for j in range(30):\n    c[i, j] += $A$[$I$, j] * $A$[j, k]",
    "for j in range(i):\n    for m in range(3):\n        cube[m, i, j] = $A$[j, m] - i",
    "row = c[i]\nrow *= $N$",
    "d = $X$ + 1\nd[2] = 0\nd *= 2\nout[i] = d.sum()",
]
_OTHERS = [
    *("x = $N$", "y = x", "y = i", "d = $X$", "x = 0\nfor j in range(i % 4):\n    x += $N$"),
    *("d = $A$[$I$]\nx = d[k]", "d = $A$[k:, $I$]", "for d in $A$[:3]:\n    x = d[i]"),
]
_RUNNING = [
    *("total += $N$", "total = total * 0.5 - $N$", "total = max(total, abs($N$))", "count = count * 9 + i"),
    *(
        "if abs(x) > abs(total):\n    total, count = x, i",
        "count += 1",
        "total = total / (i - 17)",
        "total = w",
    ),
    "x = $N$\nif abs(x) < abs(total):\n    total = x\nelse:\n    count += 1",
]
_SPOILERS = [
    "x = x + 1",
    "out[i] = total",
    "log.append(i)",
    "if i == 21:\n    break",
    "v = $R$",
    "a[k, 0] = i",
]
_HEADS = [
    *["i in range(n)"] * 4,
    *("i in range(k + 1, n)", "i in range(n - 2, 0, -1)", "i in range(1, n, 2)", "i in range(-9, 20)"),
    *("i, v in enumerate(a)", "i, v in enumerate(c)"),
]


class RowLoops:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def _fill(self, templates):
        return filled_evenly(self.random, templates, _SORTS, {"X": _SORTS["R"], "N": _SORTS["N"][:5]})

    def _statement(self):
        roll = self.random.random()
        if roll < 0.15:
            return self._fill(_SPOILERS if roll < 0.05 else ["if $T$:\n    continue"])
        plain = self._fill(self.random.choice([_OTHERS, _OTHERS, _STORES, _RUNNING, _RUNNING]))
        return self._fill(["if $T$:\n"]) + indented(plain) if roll < 0.45 else plain

    def _data(self, dtype):
        choose, lines = self.random.choice, []
        for name in "abc":
            odd = choose([0, 1e30, "np.inf", "np.nan"] if dtype != "i8" else [0])
            planted = f", ((19, {self.random.randrange(30)}), {odd})" * (self.random.random() < 0.2)
            is_shared = name != "a" and self.random.random() < 0.25
            lines += [f"whole_{name} = " + ("whole_a" if is_shared else f"fresh({dtype!r}{planted})")]
            lines += [f"{name} = whole_{name}{choose(_VIEWS)}"]
        lines += [f"out, cube = np.ones(30, {dtype!r}), np.ones((8, 30, 30), {dtype!r})"]
        return Bytecode("\n".join([*lines, "order, w, box = np.arange(30) * 13 % 30, 2.5, Box(a, c)"]))

    def session(self):
        body = [self._statement() for _ in range(self.random.randint(0, 3))]
        body.insert(
            self.random.randint(0, len(body)), self._fill(_STORES if self.random.random() < 0.8 else _RUNNING)
        )
        inner = f"for {self._fill(_HEADS)}:\n" + indented("\n".join(body))
        run = f"x, y, j, d, v, n = 0.5, 1.5, 0, None, b[3], {self.random.choice([29] * 7 + [32])}\n"
        outer = f"total, count = {self.random.choice([0, 9.5])}, 0\n{inner}"
        run += "for k in range(2, 5):\n" + indented(outer + "\nlog.append((x, y, i, j, total, count))")
        cells = [Bytecode(_PRELUDE), _HELPERS]
        if self.random.random() < 0.6:
            cells.append("def main(a, b, c, out):\n" + logged(run, "(x, y, i, j, d, v, total, count)"))
            run = "main(a, b, c, out)"
        dtype = self.random.choice(_DTYPES)
        return [*cells, self._data(dtype), run, self._data(dtype), run]
