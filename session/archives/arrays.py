"""Arrays and random generators, to and from an archive."""

from __future__ import annotations

import io
import math
import random
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

_DTYPE = re.compile(r"\|b1|\|[iu]1|[<>]([iu][248]|f[248]|c8|c16|U[1-9]\d{0,3})")
_TWISTER_WORDS = 624
Array = np.ndarray[Any, Any]


def is_plain(dtype: np.dtype[Any]) -> bool:
    return bool(_DTYPE.fullmatch(dtype.str)) and dtype.metadata is None


def dtype_from(text: Any) -> np.dtype[Any]:
    if type(text) is not str or not _DTYPE.fullmatch(text):
        raise ValueError(f"the dtype {str(text)[:40]!r} is not admitted")
    return np.dtype(text)


def to_npy(array: Array) -> bytes:
    np.lib.format.write_array(buffer := io.BytesIO(), array, version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


def from_npy(data: bytes) -> Array:
    """Nothing is allocated on the header's word."""
    if np.lib.format.read_magic(file := io.BytesIO(data)) != (1, 0):
        raise ValueError("an array is not in version 1.0 of the .npy format")
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    dtype = dtype_from(dtype.str)
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(data) - file.tell():
        raise ValueError("an array's shape does not fit its data")
    order: Any = "F" if is_fortran else "C"
    return np.frombuffer(data, dtype, offset=file.tell()).reshape(shape, order=order).copy(order)


def view_of(base: Array, dtype: np.dtype[Any], offset: int, shape: list[int], strides: list[int]) -> Array:
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    low, high = (offset + sum(bound(reach, 0) for reach in reaches) for bound in (min, max))
    if min(shape, default=1) < 1 or low < 0 or high + dtype.itemsize > base.nbytes:
        raise ValueError("a view lies outside its array")
    return np.ndarray(shape, dtype, base.ravel("K"), offset, strides)


def is_packed(array: Array) -> bool:
    return array.flags.c_contiguous or array.flags.f_contiguous or not array.size


def sharing_memory(arrays: list[Array]) -> Iterator[list[Array]]:
    """The groups of arrays whose spans of memory overlap."""
    bounds, group, end = np.lib.array_utils.byte_bounds, list[Array](), 0
    for array in sorted(arrays, key=bounds):
        low, high = bounds(array)
        if not array.size:
            yield [array]
            continue
        if group and low >= end:
            yield group
            group = []
        group.append(array)
        end = max(high, end)
    if group:
        yield group


def span_of(group: list[Array]) -> tuple[int, int]:
    lows, highs = zip(*map(np.lib.array_utils.byte_bounds, group), strict=True)
    return min(lows), max(highs)


def gathered(group: list[Array]) -> Array:
    """The bytes of their span, with zeros wherever none of them has an element."""
    low, high = span_of(group)
    memory = np.zeros(high - low, np.uint8)
    for array in group:
        view_of(memory, array.dtype, array.ctypes.data - low, [*array.shape], [*array.strides])[...] = array
    return memory


def generator_record(thing: Any) -> dict[str, Any] | None:
    """None if it is no generator, or has another algorithm."""
    if type(thing) is random.Random:
        _, words, spare = thing.getstate()
        return {"kind": "random.Random", "words": list(words[:-1]), "position": words[-1], "spare": spare}
    if type(thing) is np.random.RandomState and type(thing._bit_generator) is np.random.MT19937:
        _, key, position, has_spare, spare = thing.get_state()
        state = {"words": key.tolist(), "position": position, "spare": spare if has_spare else None}  # type: ignore[attr-defined]
        return {"kind": "numpy.RandomState", **state}
    if type(thing) is np.random.Generator and type(thing.bit_generator) is np.random.PCG64:
        found = thing.bit_generator.state
        state = {"state": hex(found["state"]["state"]), "increment": hex(found["state"]["inc"])}
        return {"kind": "numpy.PCG64", **state, "spare": found["uinteger"] if found["has_uint32"] else None}
    return None


def twister_from(is_numpys: bool, words: list[int], position: int, spare: float | None) -> Any:
    # NumPy would read from any position.
    if len(words) != _TWISTER_WORDS or not 0 <= position <= _TWISTER_WORDS:
        raise ValueError("a generator's state is out of range")
    generator: Any = (np.random.RandomState if is_numpys else random.Random)(0)
    if is_numpys:
        generator.set_state(
            ("MT19937", np.array(words, np.uint32), position, spare is not None, spare or 0.0)
        )
    else:
        generator.setstate((3, (*words, position), spare))
    return generator


def pcg_from(state: str, increment: str, spare: int | None) -> Any:
    bits = np.random.PCG64(0)
    bits.state = {
        "bit_generator": "PCG64",
        "state": {"state": int(state, 16), "inc": int(increment, 16)},
        "has_uint32": int(spare is not None),
        "uinteger": spare or 0,
    }
    return np.random.Generator(bits)
