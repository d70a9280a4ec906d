"""Functions that NumPy writes in Python, restated with operations that have native forms.

`passes/paraphrase.py` runs one on stand-ins for a call's operands, which gives its nodes. Before that it is
run on real arrays, and is used only if it gives what this NumPy gives. Its first parameter has NumPy's
functions, and those of `Vocabulary`.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

from ...ir import types
from ...ir.op import Op
from ...ir.types import Array, Atom
from .. import library

Paraphrase = Callable[..., Any]
PARAPHRASES: dict[Op, Paraphrase] = {}
#: For a function that only takes some operands, makes such operands of any with their types.
FITTERS: dict[Op, Callable[..., tuple[Any, ...]]] = {}
#: Past these NumPy's own ways are quicker: a selection in place of a sort, and one pass that skips NaNs.
_MOST_SORTED, _MOST_SIFTED = 4096, 8192
_HIGHEST_POWER, _MOST_LEVELS = 1024, 8


class UnsuitedCallError(Exception):
    """The call is left to NumPy."""


class Vocabulary:
    """What a paraphrase has beside NumPy's functions. This one works on real values."""

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.modules["numpy"], name)

    def atom_of(self, thing: Any) -> Atom:
        return types.atom_of(thing)

    def suits(self, fact: object) -> None:
        """For a fact about types and constants."""
        if not fact:
            raise UnsuitedCallError

    def require(self, condition: Any) -> None:
        """Where this fails, the region is left."""
        self.suits(condition)

    def is_double(self, thing: Any) -> bool:
        return self.atom_of(thing) in (types.FLOAT, types.FLOAT64)

    def is_whole(self, thing: Any) -> bool:
        return self.atom_of(thing) in (types.INT, types.INT64)

    def is_packed(self, array: Any) -> bool:
        atom = self.atom_of(array)
        return isinstance(atom, Array) and atom.packed and atom.dense

    def extent(self, array: Any, axis: int) -> Any:
        return array.shape[axis]

    def length_of_tuple(self, thing: Any) -> int:
        """Zero for anything else."""
        return len(thing) if type(thing) is tuple else 0

    def truncated(self, number: Any) -> Any:
        return int(number)


def _restates(
    name: str, parameters: str, fitter: Callable[..., tuple[Any, ...]] = lambda *operands: operands
) -> Callable[[Paraphrase], Paraphrase]:
    op = library.function(f"numpy.{name}", parameters)
    FITTERS[op] = fitter
    return lambda function: PARAPHRASES.setdefault(op, function)


def _rank(thing: Any) -> int:
    return int(getattr(thing, "ndim", 0))


def _are_doubles(*arrays: Any, rank: int | None = None) -> bool:
    return all(_rank(array) and rank in (None, array.ndim) and array.dtype.char == "d" for array in arrays)


@_restates("ptp", "a, axis=None")
def _range(np: Any, a: Any, axis: Any) -> Any:
    np.suits(_rank(a) and a.dtype.kind == "f")
    return np.max(a, axis) - np.min(a, axis)


@_restates("average", "a, axis=None, weights=None")
def _average(np: Any, a: Any, axis: Any, weights: Any) -> Any:
    np.suits(_rank(a))
    np.require(np.size(a) > 0)
    if weights is None:
        return np.mean(a, axis)
    np.suits(_are_doubles(a, weights, rank=1) and axis in (None, 0, -1))
    np.require(np.size(a) == np.size(weights))
    total = np.sum(weights)
    np.require(total != 0)
    return np.sum(a * weights) / total


@_restates("trapezoid", "y, x=None, dx=1.0")
def _trapezoid(np: Any, y: Any, x: Any, dx: Any) -> Any:
    np.suits(
        _rank(y) == 1 and y.dtype.kind == "f" and not _rank(dx) and (x is None or _are_doubles(x, rank=1))
    )
    widths = dx if x is None else x[1:] - x[:-1]
    return np.sum(widths * (y[1:] + y[:-1]) / 2.0)


@_restates("polyval", "p, x")
def _polynomial(np: Any, p: Any, x: Any) -> Any:
    coefficients = np.asarray(p)
    np.suits(_rank(coefficients) == 1 and coefficients.shape[0] and coefficients.dtype.char in "dl")
    np.suits(_are_doubles(x) or np.is_double(x))
    total = np.zeros_like(x) if _rank(x) else np.float64(0.0)
    for position in range(coefficients.shape[0]):
        total = total * x + coefficients[position]
    return total


@_restates("sinc", "x")
def _sinc(np: Any, x: Any) -> Any:
    np.suits(_are_doubles(x))
    angle = np.where(x == 0, 1e-20, math.pi * x)
    return np.sin(angle) / angle


@_restates("angle", "z")
def _angle(np: Any, z: Any) -> Any:
    np.suits(hasattr(z, "dtype") and z.dtype.kind == "c")
    return np.arctan2(z.imag, z.real)


def _with_levels(a: Any, q: Any) -> tuple[Any, ...]:
    return a, abs(q) if _rank(q) else q


@_restates("quantile", "a, q", _with_levels)
def _quantile(np: Any, a: Any, q: Any) -> Any:
    np.suits(_are_doubles(a, rank=1))
    np.require((np.size(a) > 1) & (np.size(a) <= _MOST_SORTED))
    ordered = np.sort(a)
    if np.is_double(q):
        return _sorted_quantile(np, ordered, q)
    levels = np.asarray(q)
    np.suits(_are_doubles(levels, rank=1) and 0 < (levels.shape[0] or 0) <= _MOST_LEVELS)
    return np.array(tuple(_sorted_quantile(np, ordered, levels[n]) for n in range(levels.shape[0])))


def _sorted_quantile(np: Any, ordered: Any, q: Any) -> Any:
    np.require((q >= 0) & (q <= 1))
    last = np.size(ordered) - 1
    place = last * q
    below = np.truncated(place)
    low, high, share = ordered[below], ordered[below + np.truncated(below < last)], place - below
    # Which zero comes first depends on how they were sorted, and any NaN comes last.
    np.require((low != 0) & (high != 0) & (ordered[-1] == ordered[-1]))
    gap = high - low
    return np.array((low + gap * share, high - gap * (1 - share)))[np.truncated(share >= 0.5)]


@_restates("percentile", "a, q", _with_levels)
def _percentile(np: Any, a: Any, q: Any) -> Any:
    if np.is_double(q) or np.is_whole(q):
        return _quantile(np, a, q / 100)
    levels = np.asarray(q)
    np.suits(levels.dtype.char in "dl")
    return _quantile(np, a, levels / 100)


@_restates("cov", "m, y=None")
def _covariance(np: Any, first: Any, second: Any) -> Any:
    np.suits(_are_doubles(first, second, rank=1))
    count = np.size(first)
    np.require(count > 1)
    rows = np.vstack((first, second))
    deviations = rows - np.mean(rows, 1)[:, None]
    return np.dot(deviations, deviations.T) * (1 / (count - 1))


@_restates("corrcoef", "x, y=None")
def _correlation(np: Any, x: Any, y: Any) -> Any:
    covariance = _covariance(np, x, y)
    spreads = np.sqrt(np.array((covariance[0, 0], covariance[1, 1])))
    return np.clip(covariance / spreads[:, None] / spreads[None, :], -1.0, 1.0)


@_restates("gradient", "f, spacing=1.0, /, *, axis=None")
def _gradient(np: Any, f: Any, spacing: Any, axis: Any) -> Any:
    np.suits(_are_doubles(f) and (np.is_double(spacing) or np.is_whole(spacing)))
    np.suits(axis is None or (type(axis) is int and -f.ndim <= axis < f.ndim))
    np.suits(f.ndim == 1 or np.is_packed(f))

    def along(n: int) -> Any:
        def part(start: int | None, stop: int | None) -> Any:
            return f[(*[slice(None)] * n, slice(start, stop))]

        def layer(position: int) -> Any:
            """A join must know beforehand that an axis has one element, unless it is the only axis."""
            return (
                f[(*[slice(None)] * n, position, None)]
                if f.ndim > 1
                else part(position, position + 1 or None)
            )

        np.require(np.extent(f, n) > 2)
        first, last = (layer(1) - layer(0)) / spacing, (layer(-1) - layer(-2)) / spacing
        return np.concatenate((first, (part(2, None) - part(None, -2)) / (2.0 * spacing), last), n)

    slopes = [along(n) for n in (range(f.ndim) if axis is None else [axis % f.ndim])]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@_restates("nanmax", "a")
def _greatest_number(np: Any, a: Any) -> Any:
    return _plain_extreme(np, np.max(_without_nans(np, a, -math.inf)))


@_restates("nanmin", "a")
def _least_number(np: Any, a: Any) -> Any:
    return _plain_extreme(np, np.min(_without_nans(np, a, math.inf)))


def _without_nans(np: Any, a: Any, instead: float) -> Any:
    np.suits(_are_doubles(a))
    np.require(np.size(a) <= _MOST_SIFTED)
    return np.where(a == a, a, instead)


def _plain_extreme(np: Any, extreme: Any) -> Any:
    """NumPy warns if all are NaN, and chooses between zeros in its own way."""
    np.require((extreme != 0) & (extreme > -math.inf) & (extreme < math.inf))
    return extreme


def _with_nans(a: Any, ddof: Any) -> tuple[Any, ...]:
    a.flat[3::7] = math.nan
    return a, ddof


@_restates("nanvar", "a, *, ddof=0", _with_nans)
def _variance_of_numbers(np: Any, a: Any, ddof: Any) -> Any:
    np.suits(_are_doubles(a) and (a.ndim == 1 or np.is_packed(a)) and type(ddof) is int and ddof >= 0)
    is_number = a == a
    count = np.sum(is_number)
    np.require(count > ddof)
    deviations = np.where(is_number, a - np.nansum(a) / count, 0.0)
    return np.sum(deviations * deviations) / (count - ddof)


@_restates("nanstd", "a, *, ddof=0", _with_nans)
def _deviation_of_numbers(np: Any, a: Any, ddof: Any) -> Any:
    return np.sqrt(_variance_of_numbers(np, a, ddof))


@_restates("nan_to_num", "x")
def _made_finite(np: Any, x: Any) -> Any:
    np.suits(_are_doubles(x) and (x.ndim == 1 or np.is_packed(x)))
    return np.clip(np.where(x == x, x, 0.0), -sys.float_info.max, sys.float_info.max)


@_restates("digitize", "x, bins", lambda x, bins: (x, sys.modules["numpy"].sort(bins)))
def _bin_of(np: Any, x: Any, bins: Any) -> Any:
    np.suits(_are_doubles(bins, rank=1) and (_are_doubles(x) or np.is_double(x)))
    np.require(np.size(bins) > 1)
    np.require(np.all(bins[1:] >= bins[:-1]))
    return np.searchsorted(bins, x, "right")


@_restates("unravel_index", "indices, shape", lambda index, shape: (index % math.prod(shape), shape))
def _unravelled(np: Any, index: Any, shape: Any) -> Any:
    extents = [shape[axis] for axis in range(np.length_of_tuple(shape))]
    np.suits(extents and all(map(np.is_whole, [index, *extents])))
    # As Python's integers they cannot wrap around.
    rest, extents, positions = np.truncated(index), list(map(np.truncated, extents)), []
    size: Any = 1
    for extent in reversed(extents):
        np.require(extent > 0)
        positions.append(np.int64(rest % extent))
        rest, size = rest // extent, size * extent
    np.require((rest == 0) & (size < 2**62))
    return tuple(reversed(positions))


@_restates("delete", "arr, obj", lambda vector, index: (vector, index % len(vector)))
def _without(np: Any, vector: Any, index: Any) -> Any:
    np.suits(_rank(vector) == 1 and np.is_whole(index))
    count, index = np.size(vector), np.truncated(index)
    np.require((index >= 0 - count) & (index < count))
    position = index % count
    return np.concatenate((vector[:position], vector[position + 1 :]))


def _corners(*arrays: Any) -> tuple[Any, ...]:
    return tuple(array[(slice(7),) * array.ndim].copy("K") for array in arrays)


@_restates("kron", "a, b", _corners)
def _kronecker(np: Any, a: Any, b: Any) -> Any:
    np.suits(_rank(a) == _rank(b) and _rank(a) in (1, 2) and np.is_packed(a) and np.is_packed(b))
    whole = slice(None)
    products = a[(whole, None) * a.ndim] * b[(None, whole) * a.ndim]
    extents = (
        a.shape[n] * b.shape[n] if a.shape[n] and b.shape[n] else np.extent(a, n) * np.extent(b, n)
        for n in range(a.ndim)
    )
    return np.reshape(products, tuple(extents))


@_restates("linalg.matrix_power", "a, n")
def _matrix_power(np: Any, a: Any, n: Any) -> Any:
    np.suits(_rank(a) == 2 and type(n) is int and 1 < n <= _HIGHEST_POWER)
    if n == 3:
        return a @ a @ a
    square, product = a, None
    for bit in range(n.bit_length()):
        square = square @ square if bit else a
        if n >> bit & 1:
            product = square if product is None else product @ square
    return product
