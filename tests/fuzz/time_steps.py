"""Writes sessions of time loops, such as sprints run: stencils, copies and named temporaries."""

import random
import re

from support import Bytecode

from .templates import filled_evenly, indented, logged

_PRELUDE = """
import numpy as np

log = []
def fresh(shape, dtype, *odd):
    made = (np.sin(np.arange(np.prod(shape)) * 1.7) * 3 + 4).astype(dtype)
    for position, value in odd:
        made[position % made.size] = value
    return made.reshape(shape)
"""
_SHAPES = {
    1: [(60,), (4500,), (40_000,)],
    2: [(20, 21), (75, 50), (160, 131)],
    3: [(19, 18, 20), (30, 24, 33)],
}
_DTYPES = ("f8",) * 8 + ("f4", "c16")
#: How the second grid lies in memory, beside the first.
_SECONDS = ("fresh(shape, dtype) / 2",) * 7 + ("a", "a[::-1]", "whole[1:]", "np.asfortranarray(a * 2)")
#: G is a grid, and W an expression of that shape. X has the shape of the inside, and N is a number.
_SORTS = {
    "G": ["a", "a", "b", "b", "old", "old", "box.a", "flux"],
    "W": [
        *("$G$", "($G$ * $N$)", "($G$ - $W$ * 0.25)", "np.sin($G$)", "($G$ / (2 + $G$ * $G$))"),
        *("np.roll($G$, $D$, axis=0)", "np.roll($G$, $D$, axis=-1)", "np.where($G$ > 3, $W$, 1)"),
    ],
    "V": ["$G$[$S$]"] * 4 + ["u", "v", "p", "p", "q", "q"],
    "X": ["$V$", "($V$ - $X$)", "(($V$ + $X$) * 0.5)", "($X$ * $N$)", "np.cos($X$)", "spread($G$)"],
    "N": ["0.25", "0.5", "rate", "t", "(step % 3)", "np.mean($G$ * 0.1)", "(1 / (step - 37))", "$G$[$P$]"],
    "D": ["1", "-1", "2", "step"],
    "T": ["step % 3", "step > 20", "step == 11", "t > 0.2"],
}
_NAMINGS = ["p = $X$ * 0.5", "q = $X$ - 1", "old = a.copy()", "old = np.copy(b)", "flux = $W$ * 0.5"]
_STORES = [
    *(
        "a[$I$] = $X$ * 0.4",
        "b[$I$] = $X$ * 0.4",
        "u += 0.01 * $X$",
        "v -= 0.01 * $X$",
        "a[$I$] += 0.01 * $X$",
    ),
    *("a[:] = $W$ * 0.5", "b[...] = $W$ * 0.5", "box.a[$I$] = $X$ * 0.4", "np.multiply($X$, 0.3, out=v)"),
    *("a[$I$] = $V$", "np.copyto(b, $G$)"),
]
_OTHERS = [
    *("a[0] = a[1]", "b[-1] = $N$", "a[..., 0] = old[..., -2] * 0.5", "a[$P$] = $N$", "a[a.real > 6] = 6"),
    *(
        "t += 0.01",
        "x = np.sum(np.abs($X$))",
        "x += $N$",
        "p *= 0.5",
        "old[0] = 1",
        "a *= 1e60",
        "x, t = t, x",
    ),
    "for _ in range(step % 3):\n    old = b.copy()\n    b[$I$] = spread(old) * 0.1 + old[$I$]",
]
_SPOILERS = ["log.append(step)", "a, b = b, a", "if step == 30:\n    break", "if $T$:\n    continue"]


class TimeSteps:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rank = self.random.choice([1, 2, 2, 2, 3])
        moved = [self._inside({axis: way}) for axis in range(self.rank) for way in (":-2", "2:")]
        self.shifts = [self._inside({}), *moved, self._inside({0: "-2:0:-1"})]
        self.sorts = _SORTS | {"I": self.shifts[:1], "S": self.shifts, "P": [", ".join("3" * self.rank)]}

    def _inside(self, changes):
        return ", ".join(changes.get(axis, "1:-1") for axis in range(self.rank))

    def _fill(self, templates):
        simplest = {"W": ["$G$"], "X": ["$V$"], "N": _SORTS["N"][:4]}
        return filled_evenly(self.random, templates, self.sorts, simplest)

    def _body(self):
        body = [self._fill([naming]) for naming in _NAMINGS]
        self.random.shuffle(body)
        body = body[: self.random.randint(1, 5)]
        body += [self._fill(_STORES) for _ in range(self.random.randint(1, 3))]
        for _ in range(self.random.randint(0, 2)):
            roll = self.random.random()
            extra = self._fill(_SPOILERS if roll < 0.06 else _OTHERS)
            extra = self._fill(["if $T$:\n"]) + indented(extra) if roll > 0.8 else extra
            body.insert(self.random.randint(0, len(body)), extra)
        return self._with_names_bound_first("\n".join(body))

    def _with_names_bound_first(self, body):
        """A loop that reads an array from its last iteration has no sprint, so most do not."""
        inside, stand_ins = self.shifts[0], {"old": "a", "flux": "b"}
        stand_ins |= {"p": f"a[{inside}]", "q": f"b[{inside}]"}
        for name, stand_in in stand_ins.items() if self.random.random() < 0.9 else ():
            early, binding, late = body.partition(f"{name} = ")
            line, newline, late = late.partition("\n")
            early, line = (re.sub(rf"\b{name}\b", stand_in, part) for part in (early, line))
            body = early + binding + line + newline + late
        return body

    def _data(self, dtype):
        choose = self.random.choice
        shape = choose(_SHAPES[self.rank])
        planted = f", (777, {choose([0, 1e30, 'np.inf', 'np.nan'])})" * (self.random.random() < 0.15)
        return Bytecode(
            f"shape, dtype = {shape}, {dtype!r}\n"
            f"whole = fresh({(shape[0] + 1, *shape[1:])}, dtype{planted})\n"
            f"a = whole[:-1]\nb = {choose(_SECONDS)}\nbox, rate = Box(a), 0.3"
        )

    def session(self):
        inside = self.shifts[0]
        around = " + ".join(f"g[{shift}]" for shift in self.shifts[1:-1])
        helpers = "class Box:\n    def __init__(self, a):\n        self.a = a\n"
        helpers += f"def spread(g):\n    return ({around}) / {2 * self.rank} - g[{inside}]"
        run = f"u, v, t, x = a[{inside}], b[{inside}], 0.0, 0\np, q, old, flux = u * 1, v * 1, a * 1, b * 1\n"
        run += f"for step in range({self.random.choice([12, 30, 30, 60])}):\n" + indented(self._body())
        cells = [Bytecode(_PRELUDE), helpers]
        if self.random.random() < 0.6:
            cells.append("def main(a, b):\n" + logged(run, "(step, t, x, p, q, old, flux)"))
            run = "main(a, b)"
        dtype = self.random.choice(_DTYPES)
        return [*cells, self._data(dtype), run, Bytecode("log.append((whole, b))"), self._data(dtype), run]
