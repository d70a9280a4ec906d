"""What derivative rules call as `adjoint`. It is plain NumPy, so it can be differentiated in its turn."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

#: Adjoints are NumPy's floats, so that an infinite derivative is an infinity and no exception.
ZERO, ONE = np.float64(0.0), np.float64(1.0)
Shape = tuple[int, ...]


def summed_to(g: Any, shape: Shape) -> Any:
    """Undo broadcasting. A store may also have dropped leading axes of length one."""
    if np.shape(g) == shape:
        return g
    added = np.ndim(g) - len(shape)
    axes = tuple([n for n in range(np.ndim(g)) if n < added or shape[n - added] == 1])
    total = np.sum(g, axis=axes)
    return np.reshape(total, shape) if shape else total


def labels(shape: Shape) -> Any:
    """Each element's number, from one."""
    return np.arange(1, math.prod(shape) + 1).reshape(shape)


def scattered(g: Any, picked: Any, shape: Shape) -> Any:
    """Sum each element of `g` into the place whose label was picked for it."""
    totals = np.bincount(np.ravel(picked), np.ravel(g), math.prod(shape) + 1)
    return totals[1:].reshape(shape) if shape else totals[1]


def last_stores(shape: Shape, index: Any) -> Any:
    """Where an index names an element twice, only the later store counts."""
    latest = np.zeros(shape, np.intp)
    order = labels(np.shape(latest[index]))
    latest[index] = order
    return latest[index] == order


def shares(wins: Any, axis: Any) -> Any:
    return wins / np.sum(wins, axis=axis, keepdims=True)


def product_of_others(a: Any, axes: Shape) -> Any:
    """For each element, the product of the rest along the axes. Dividing would fail at a zero."""
    order = [n for n in range(np.ndim(a)) if n not in axes] + list(axes)
    moved = np.transpose(a, order)
    if not moved.size:
        return np.zeros(np.shape(a))
    rows = np.reshape(moved, moved.shape[: np.ndim(a) - len(axes)] + (-1,))  # noqa: RUF005
    before, after = np.ones(rows.shape), np.ones(rows.shape)
    before[..., 1:] = np.cumprod(rows[..., :-1], -1)
    after[..., :-1] = np.cumprod(rows[..., :0:-1], -1)[..., ::-1]
    return np.transpose(np.reshape(before * after, moved.shape), np.argsort(order).tolist())


def running_product(g: Any, a: Any, out: Any, axis: int) -> Any:
    if np.all(out != 0):
        return np.flip(np.cumsum(np.flip(g * out, axis), axis), axis) / a
    result, factors, products = (
        np.swapaxes(g * 1.0, 0, axis),
        np.swapaxes(a, 0, axis),
        np.swapaxes(out, 0, axis),
    )
    for n in range(len(factors) - 1, 0, -1):
        result[n - 1] += result[n] * factors[n]
        result[n] *= products[n - 1]
    return np.swapaxes(result, 0, axis)


def as_full(g: Any, length: int, rounds_up: bool) -> Any:
    """The adjoint of the full convolution whose middle has the adjoint `g`."""
    full, start = np.zeros(length), (length - len(g) + rounds_up) // 2
    full[start : start + len(g)] = g
    return full


def interpolated(g: Any, x: Any, knots: Any, values: Any, position: int) -> Any:
    """The term of `np.interp` for its operand at `position`."""
    if len(knots) == 1:
        return np.full(1, np.sum(g)) if position == 2 else 0.0 * (knots if position else x)
    left = np.clip(np.searchsorted(knots, x, "right") - 1, 0, len(knots) - 2)
    width = knots[left + 1] - knots[left]
    share = np.clip((x - knots[left]) / width, 0.0, 1.0)
    if position < 2:
        g = g * (values[left + 1] - values[left]) / width * ((x >= knots[0]) & (x <= knots[-1]))
    if position == 0:
        return g
    weights = scattered(g * (1 - share), left + 1, knots.shape) + scattered(g * share, left + 2, knots.shape)
    return weights if position == 2 else -weights


def _flipped(matrices: Any) -> Any:
    return np.swapaxes(matrices, -1, -2)


def _lower_half(size: int) -> Any:
    return np.tri(size) - 0.5 * np.eye(size)


def on_lower_triangle(g: Any) -> Any:
    """For a routine that reads a symmetric matrix from its lower triangle."""
    return (g + _flipped(g)) * _lower_half(g.shape[-1])


def cholesky(g: Any, factor: Any) -> Any:
    inverse = np.linalg.inv(factor)
    inner = (_flipped(factor) @ g) * _lower_half(g.shape[-1])
    return on_lower_triangle(_flipped(inverse) @ inner @ inverse)


def by_eigenvalues(g: Any, a: Any) -> Any:
    vectors = eigenvectors(a)
    return on_lower_triangle((vectors * g[..., None, :]) @ _flipped(vectors))


def by_eigenvectors(g: Any, a: Any, vectors: Any) -> Any:
    values, same = eigenvalues(a), np.eye(a.shape[-1])
    gaps = values[..., None, :] - values[..., :, None] + same
    return on_lower_triangle(vectors @ ((_flipped(vectors) @ g) * (1 - same) / gaps) @ _flipped(vectors))


# These have rules of their own. Each is one of the results of a function that has several.


def eigenvalues(a: Any) -> Any:
    return np.linalg.eigh(a)[0]


def eigenvectors(a: Any) -> Any:
    return np.linalg.eigh(a)[1]


def log_determinant(a: Any) -> Any:
    return np.linalg.slogdet(a)[1]


def determinant_sign(a: Any) -> Any:
    return np.linalg.slogdet(a)[0]


def rounding_error(total: float, item: float) -> float:
    """What `total + item` loses."""
    rounded = total + item
    return (total - rounded) + item if abs(total) >= abs(item) else (item - rounded) + total


def exact_sum(items: Any) -> float:
    return math.fsum(items)
