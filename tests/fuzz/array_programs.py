"""Writes sessions of whole-array code, with sizes, dtypes and layouts that change from run to run."""
# ruff: noqa: E501 - The templates read best as rows.

import random

from support import Bytecode

from .templates import filled, indented

_PRELUDE = """
import numpy as np

log = []
def fresh(shape, dtype, layout, odd=None):
    made = np.sin(np.arange(np.prod(shape)) * 1.7 + len(log)).reshape(shape) * 9 + 2
    made = (made + 1j / made if dtype[0] == "c" else made).astype(dtype)
    if odd is not None:
        made.flat[made.size * 2 // 3] = odd
    if layout == "gaps":
        return np.repeat(made, 2, axis=-1)[..., ::2]
    if layout == "window":
        return np.pad(made, 1)[(slice(1, -1),) * made.ndim]
    return made[::-1].copy()[::-1] if layout == "backwards" else np.asarray(made, order=layout)
"""
_HELPER = "def blend(a, b, weight=0.25):\n    return a * weight + b * (1 - weight)"
_EXTENTS = (3, 4, 7, 8, 9, 16, 17, 31, 40, 64, 65, 97, 129, 260)
_LENGTHS = (600, 1025, 2049, 8200, 17_000, 70_001)
_DTYPES = ("f8",) * 12 + ("f4", "f4", "f4", "i8", "i8", "i4", "i2", "c16", "c16")
_LAYOUTS = ("C",) * 9 + ("F", "F", "gaps", "window", "backwards")
_SHAPES = {
    "X": "n, m",
    "Y": "n, m",
    "S": "n, n",
    "T": "n, m, p",
    "u": "n,",
    "v": "n,",
    "r": "m,",
    "big": "size,",
}


def _elementwise(sort):
    templates = [
        "(@ $op$ @)", "(@ $op$ @)", "(@ $op$ $s$)", "($s$ $op$ @)", "(@ / (1 + abs(@)))", "(@ / @)", "(-@)", "(@ ** 2)", "np.$ufunc$(@ / 50)", "np.sqrt(abs(@))",
        "np.where($real$(@) > 2, @, $s$)", "np.$choose$(@, @)", "blend(@, @)", "@.copy()", "($real$(@) % 2.5)", "($real$(@) // $s$)", "($real$(@) % $real$(@))", "(($real$(@) < 1) * @)", "np.clip($real$(@), -3, 4)",
    ]  # fmt: skip
    return [template.replace("@", f"${sort}$") for template in templates]


#: A sort of arrays is named by its shape. `head` has i + 1 elements, `tail` n - i, and `inner` is the grid without its rim.
_ARRAY_SORTS = ("nm", "nn", "nmp", "n", "m", "long", "head", "tail", "inner")
_SORTS = {
    "nm": [["X", "Y", "Z", "T[:, :, 1]"], [
        "($nm$ $op$ $m$)", "($nm$ $op$ $n$[:, None])", "np.outer($n$, $m$)", "np.add.outer($n$, $m$)", "$nm$[::-1]", "$nm$[:, ::-1]", "np.roll($nm$, $shift$, $axis$)", "($nn$ @ $nm$ / n)", "$nm$[order]",
        "($nm$ - $nm$.$reduce$(axis=$axis$, keepdims=True))", "$nmp$.$reduce$(axis=2)", "np.cumsum($nm$, axis=$axis$)", "np.zeros_like($nm$)", "$nm$.astype(np.float32)", "$nm$.T.copy().T", "$nm$.ravel().reshape(n, m)",
    ]],
    "nn": [["S", "S.T"], ["($nm$ @ $nm$.T / m)", "($n$[:, None] - $n$[None, :])", "np.triu($nn$)", "np.diag($n$)", "np.add.outer(S[:, i], S[i, :])"]],
    "nmp": [["T"], ["($nm$[:, :, None] * $nmp$)", "($nmp$ - $nmp$.$reduce$(axis=$axes$, keepdims=True))", "$nmp$[..., ::-1]", "($nmp$ @ T[0, :1].T.repeat(p, 1))"]],
    "n": [["u", "v", "w", "X[:, j]", "S[i]", "S[:, i]"], [
        "$nm$.$reduce$(axis=1)", "$nn$.$reduce$(axis=0)", "$nmp$.$reduce$(axis=(1, 2))", "($nm$ @ $m$ / m)", "($n$ @ $nn$ / n)", "$n$[::-1]", "$n$[order]", "$nm$[:, -1]", "np.diag($nn$)", "np.cumsum($n$)", "np.roll($n$, $shift$)",
        "$real$($nm$).argmax(axis=1)", "np.linalg.norm($nm$, axis=1)", "np.sort($real$($n$))", "big[i : i + 2 * n : 2]", "np.arange(n)", "np.einsum('ij,ij->i', $nm$, $nm$)",
        "np.select([$real$($n$) > i, $real$(u) < 1], [$n$, $s$], $s$)", "np.diff(big[: n + 3], 3)", "np.delete(big[: n + 1], i)",
    ]],
    "m": [["r", "X[i]", "Y[i, :]", "T[i, :, 0]"], ["$nm$.$reduce$(axis=0)", "$nmp$.$reduce$(axis=(0, 2))", "np.dot($n$, $nm$)", "$m$[::-1]", "$nm$[-1]", "np.linspace(0, 1, m)", "($head$ @ X[: i + 1])"]],
    "long": [["big"], ["$long$[::-1]", "np.roll($long$, $shift$)", "np.cumsum($long$)", "np.arange(size)"]],
    "head": [["u[: i + 1]", "S[i, : i + 1]", "X[: i + 1, j]", "v[i::-1]", "S[: i + 1, i]"], ["$head$[::-1]", "$n$[order[: i + 1]]", "(S[: i + 1, : i + 1] @ $head$)"]],
    "tail": [["u[i:]", "S[i, i:]", "S[i:, i]", "Y[i:, j]", "S[-1, i:]"], ["$tail$[::-1]", "X[i:].$reduce$(axis=1)", "(Y[i:] @ $m$)"]],
    "inner": [["X[1:-1, 1:-1]", "X[2:, 1:-1]", "X[1:-1, :-2]", "Y[:-2, 1:-1]", "Y[1:-1, 2:]", "Z[1:-1, 1:-1]", "T[2:, 2:, 0]"], ["$nm$[:-2, 2:]", "($inner$ * r[1:-1])"]],
    "picked": [["X[mask]", "Y[mask]", "Z[mask]", "X[::-1][mask]", "T[:, :, 1][mask]"], ["$nm$[mask]", *_elementwise("picked")]],
    "s": [["2", "0.3", "-1.5", "i", "total", "rate", "X[i, j]", "S[i, i]", "u[i]"], [
        "np.$reduce$($any$)", "np.$reduce$($any$)", "$any$.$reduce$()", "np.dot($head$, $head$)", "($tail$ @ $tail$)", "($n$ @ $n$)", "np.dot($long$, $long$)", "np.linalg.norm($any$)", "np.argmin($real$($any$))",
        "$nm$[$real$(X) > 2].sum()", "$long$[$real$(big) < i].size", "np.count_nonzero($real$($any$) > 1)", "($s$ $op$ $s$)", "np.sqrt(abs($s$))", "np.sum(T[i : i + 2, j : j + 2] * T[:1, :1])",
        "$builtin$($line$)", "sum($line$, $s$)", "($s$ in $any$)", "$nm$[i // 2 :, : j + 2].$reduce$()", "np.nanstd($any$)", "np.percentile($line$, [i % 101, 100])[j % 2]",
        "np.interp($s$, $n$, $n$)", "np.$listed$([$s$, rate, i])", "X[tuple(order[:2] % 3)]", "T[(i,) + (j, 1)]",
    ]],
    "any": [["X", "u", "big", "S[i:, i]"], [f"${sort}$" for sort in _ARRAY_SORTS]],
    "line": [["u", "big", "S[i:, i]", "r[:j]"], ["$n$", "$head$", "($real$($n$) > i)"]],
    "builtin": [["sum", "min", "max", "any", "all"], []],
    "listed": [["median", "linalg.norm", "nansum", "count_nonzero"], []],
    "op": [["+", "+", "-", "*"], []],
    "update": [["=", "=", "+=", "-=", "*=", "/="], []],
    "real": [["", "", "np.real", "abs"], []],
    "ufunc": [["sin", "exp", "tanh", "log", "square"], []],
    "choose": [["maximum", "minimum"], []],
    "reduce": [["sum", "sum", "sum", "mean", "max", "min", "std"], []],
    "axis": [["0", "1", "-1"], []],
    "axes": [["0", "1", "-1", "(0, 1)", "(1, 2)"], []],
    "shift": [["1", "-1", "i"], []],
}  # fmt: skip
for _sort in _ARRAY_SORTS:
    _SORTS[_sort][1] += _elementwise(_sort)

_STATEMENTS = [
    "Z = $nm$", "Z = $nm$", "w = $n$", "total = $s$", "total += $s$", "log.append($s$)", "log.append($any$)", "Z, w = $nm$, $n$", "Z = X.copy()",
    "X[:] $update$ $nm$", "Y[...] $update$ $m$", "Z += $nm$", "S[:] $update$ $nn$", "T[:] $update$ $nmp$", "T[:, :, 0] $update$ $nm$", "u[:] $update$ $n$", "r[::-1] $update$ $m$", "big[:] $update$ $long$", "big[1:] $update$ $long$[:-1]",
    "X[i] $update$ $m$", "X[:, j] $update$ $n$", "S[:, i] $update$ $n$", "S[i, i:] $update$ $tail$", "S[i:, i] $update$ $tail$", "u[: i + 1] $update$ $head$", "S[i, : i + 1] $update$ $head$", "S[i, i] $update$ $s$", "S[i:, i:] -= np.outer($tail$, $tail$)",
    "X[1:-1, 1:-1] $update$ $inner$", "Y[1:-1, 1:-1] $update$ $inner$", "X[0] = X[-1] = $s$", "X[$real$($nm$) > 3] = $s$", "u[order] $update$ $n$", "np.multiply($nm$, 0.5, out=Y)",
    "mask = $real$($nm$) < 1; Y[mask] $update$ $picked$", "mask = $real$(X) > $s$; X[mask] $update$ $picked$", "u[$real$(u) > i] $update$ $s$ * u[$real$(u) > i]", "X[$real$($n$) > 2, j] $update$ $s$", "big[$real$($long$) > 8] $update$ $s$",
]  # fmt: skip


class ArrayPrograms:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def _data(self, kinds):
        choose = self.random.choice
        lines = [
            f"n, m, p, size = {choose(_EXTENTS)}, {choose(_EXTENTS)}, {choose((2, 3, 9))}, {choose(_LENGTHS)}"
        ]
        for (name, shape), (dtype, layout) in zip(_SHAPES.items(), kinds, strict=True):
            is_odd = self.random.random() < 0.06
            odd = choose(["0", "-0.0", "1e30", "np.inf", "np.nan"] if dtype[0] in "fc" else ["0", "30_000"])
            lines += [f"{name} = fresh(({shape}), {dtype!r}, {layout!r}, {odd if is_odd else None})"]
        lines += [
            choose(["pass"] * 9 + ["Y = X", "Y = X[::-1]", "v = u", "u = S[1]", "r = X[0]", "v = Y[:, 0]"])
        ]
        return Bytecode("\n".join([*lines, "order, rate = np.arange(n) * 5 % n - 1, 0.75"]))

    def _kinds(self):
        usual = self.random.choice(_DTYPES)
        dtypes = [usual if self.random.random() < 0.9 else self.random.choice(_DTYPES) for _ in _SHAPES]
        return [(dtype, self.random.choice(_LAYOUTS)) for dtype in dtypes]

    def session(self):
        count, kinds = self.random.randint(1, 3), self._kinds()
        run = "\n".join(filled(self.random, _STATEMENTS, _SORTS) for _ in range(count))
        if self.random.random() < 0.75:
            run = "for i in range(0, n, 1 + n // 9):\n    j = i * 3 % m\n" + indented(run)
        run, cells = f"Z, w, total, i, j = Y, v, 0.0, 2, 1\n{run}", [Bytecode(_PRELUDE), _HELPER]
        if self.random.random() < 0.7:
            names = ", ".join(_SHAPES)
            cells.append(f"def main({names}):\n{indented(run)}\n    return Z, w, total")
            run = f"log.append(main({names}))"
        later = kinds if self.random.random() < 0.7 else self._kinds()
        return [*cells, self._data(kinds), run, self._data(later), run]
