"""Where an array's elements lie in the memory that it shares with other views."""

from __future__ import annotations

from typing import Any

import numpy as np

_ADJOINT_SIZE = 8


def root_of(array: Any) -> Any:
    """The array that owns the memory, or the last that is known of."""
    while (base := array.base) is not None:
        # `as_strided` puts an object of its own between two arrays.
        base = base.base if type(base).__name__ == "DummyArray" else base
        base = base.obj if type(base) is memoryview else base
        if not isinstance(base, np.ndarray):
            break
        array = base
    return array


def is_borrowed(root: Any) -> bool:
    """Whether its memory may also be that of an array which cannot be found from it."""
    return not isinstance(root.base, bytes | _Exporter | None)


def detached(array: Any) -> Any:
    """The same elements, as an array that does not seem to be a view."""
    return np.asarray(_Exporter(array))


class _Exporter:
    def __init__(self, array: Any) -> None:
        self._array, self.__array_interface__ = array, array.__array_interface__


def extent_of(root: Any) -> tuple[int, int]:
    """Its first address, and its length in bytes."""
    low, high = np.lib.array_utils.byte_bounds(root)
    return low, high - low


def is_on_grid(array: Any) -> bool:
    """Whether its elements are whole floats of its owner, as against fields or reinterpreted bytes."""
    return root_of(array).dtype == array.dtype


def overlaps_itself(array: Any) -> bool:
    """It errs towards yes."""
    if array.flags.forc:
        return False
    reach = array.itemsize
    for stride, extent in sorted(
        (abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1
    ):
        if stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def laid_over(flat: Any, array: Any, root: Any) -> Any:
    """The view of `flat`, which has an element for each of the root's, that corresponds to `array`."""
    if array is root and root.flags.c_contiguous:
        return flat.reshape(root.shape)
    if not array.size:
        return np.zeros(array.shape, flat.dtype)
    offset, size = array.__array_interface__["data"][0] - extent_of(root)[0], array.itemsize
    strides = [stride // size * _ADJOINT_SIZE for stride in array.strides]
    return np.ndarray(array.shape, flat.dtype, flat, offset // size * _ADJOINT_SIZE, strides)
