"""Library functions written in Python, over those that have rules. Each gives the library's own value."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from . import adjoints

Function = TypeVar("Function", bound=Callable[..., Any])
#: By the name of the function that each stands for.
DEFINITIONS: dict[str, Any] = {}
_SUM_COMPENSATES = sys.version_info >= (3, 12)
_Eigen, _Determinant = type(np.linalg.eigh(np.eye(1))), type(np.linalg.slogdet(np.eye(1)))


def _defines(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        DEFINITIONS.update(dict.fromkeys(names, function))
        return function

    return register


@_defines("sum")
def _sum(items: Any, /, start: Any = 0) -> Any:
    total, lost = start, 0.0
    for item in items:
        if _SUM_COMPENSATES and type(item) is float and type(total) is float:
            lost = lost + adjoints.rounding_error(total, item)
        total = total + item
    return total + lost if _SUM_COMPENSATES and lost and math.isfinite(lost) else total


@_defines("math.fsum")
def _fsum(items: Any, /) -> Any:
    return adjoints.exact_sum(np.array(list(items), float))


@_defines("math.prod")
def _prod(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@_defines("math.dist")
def _dist(p: Any, q: Any, /) -> Any:
    return math.hypot(*[a - b for a, b in zip(p, q, strict=True)])


@_defines("pow")
def _pow(base: Any, exp: Any) -> Any:
    return base**exp


@_defines("divmod")
def _divmod(x: Any, y: Any, /) -> Any:
    return x // y, x % y


@_defines("numpy.diff")
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = np.asarray(a)
    before = (slice(None),) * (axis % a.ndim)
    for _ in range(n):
        a = a[before + (slice(1, None),)] - a[before + (slice(None, -1),)]  # noqa: RUF005
    return a


@_defines("numpy.append")
def _append(arr: Any, values: Any, axis: int | None = None) -> Any:
    if axis is None:
        return np.concatenate((np.ravel(arr), np.ravel(values)))
    return np.concatenate((arr, values), axis)


@_defines("numpy.array_split")
def _array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    ary = np.asarray(ary)
    before, length = (slice(None),) * (axis % ary.ndim), ary.shape[axis]
    if isinstance(indices_or_sections, int | np.integer):
        size, longer = length // indices_or_sections, length % indices_or_sections
        stops = [n * size + min(n, longer) for n in range(1, indices_or_sections)]
    else:
        stops = list(indices_or_sections)
    bounds = zip([0] + stops, stops + [length], strict=True)  # noqa: RUF005
    return [ary[before + (slice(start, stop),)] for start, stop in bounds]  # noqa: RUF005


@_defines("numpy.split")
def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    if isinstance(indices_or_sections, int | np.integer) and np.shape(ary)[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return _array_split(ary, indices_or_sections, axis)


@_defines("numpy.hsplit")
def _hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@_defines("numpy.vsplit")
def _vsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split(ary, indices_or_sections, 0)


@_defines("numpy.ndarray.tolist")
def _tolist(self: Any, /) -> Any:
    if self.ndim:
        return [_tolist(part) for part in self]
    return float(self) if isinstance(self, np.floating) else self.item()


@_defines("numpy.ndarray.fill")
def _fill(self: Any, value: Any, /) -> None:
    self[...] = value


@_defines("numpy.copyto")
def _copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    dst[...] = src if where is True else np.where(where, src, dst)


@_defines("numpy.fill_diagonal")
def _fill_diagonal(a: Any, val: Any) -> None:
    places = np.arange(min(a.shape))
    values = np.ravel(val)
    a[(places,) * a.ndim] = values[places % len(values)]


@_defines("numpy.ndarray.sort")
def _sort(self: Any, axis: int = -1, kind: Any = None) -> None:
    self[...] = np.sort(self, axis, kind)


@_defines("numpy.subtract.at")
def _subtract_at(a: Any, indices: Any, b: Any, /) -> None:
    np.add.at(a, indices, -np.asarray(b))


@_defines("numpy.meshgrid")
def _meshgrid(*xi: Any, indexing: str = "xy") -> Any:
    count = len(xi)
    axes = [1 - n if indexing == "xy" and n < 2 <= count else n for n in range(count)]
    shape = tuple([np.size(xi[axes[n]]) for n in range(count)])
    lines = [np.reshape(xi[n], (1,) * axes[n] + (-1,) + (1,) * (count - 1 - axes[n])) for n in range(count)]
    return tuple([np.broadcast_to(line, shape).copy() for line in lines])


@_defines("numpy.polyval")
def _polyval(p: Any, x: Any) -> Any:
    x = np.asarray(x)
    y = np.zeros_like(x)
    for coefficient in np.asarray(p):
        y = y * x + coefficient
    return y


@_defines("numpy.ptp")
def _ptp(a: Any, axis: Any = None) -> Any:
    return np.max(a, axis) - np.min(a, axis)


@_defines("numpy.linalg.eigh")
def _eigh(a: Any) -> Any:
    return _Eigen(adjoints.eigenvalues(a), adjoints.eigenvectors(a))


@_defines("numpy.linalg.slogdet")
def _slogdet(a: Any) -> Any:
    return _Determinant(adjoints.determinant_sign(a), adjoints.log_determinant(a))
