"""Whether a port computes what the workload does."""

import re
from typing import NamedTuple

import numpy as np

#: The error allowed in a printed number, or in the norm of a hashed array, relative to stock's.
TOLERANCE = 1e-6

#: Ports of these are checked on a shorter run. The first two amplify one rounding without bound, and the flow
#: ends flat, whatever went before.
SHORTER = {
    "lorenz_rk4": ("100_000", "2_000"),
    "julia_masks": (", 200)", ", 30)"),
    "top_level_flow": ("20_000", "200"),
}

_DIGEST = re.compile(r"\b[0-9a-f]{40}\b")
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)")
_HASHED = re.compile(r"sha1\((.*)\.tobytes\(\)\)")
_TIMES = re.compile(r"CPU times|Wall time")


class Answer(NamedTuple):
    lines: list[str]
    hashed: np.ndarray | None

    @property
    def numbers(self) -> list[float]:
        shown = "\n".join(line for line in self.lines if not _TIMES.search(line))
        return [float(number) for number in _NUMBER.findall(_DIGEST.sub("", shown))]

    @property
    def digests(self) -> list[str]:
        return _DIGEST.findall("\n".join(self.lines))


def keeping_hashed(source: str) -> str:
    """The cell, changed to leave the array whose digest it prints in `_hashed`."""
    return _HASHED.sub(r"sha1((_hashed := \1).tobytes())", source)


def same_bits(given: Answer, expected: Answer) -> bool:
    """A port may show a `float` where stock shows an `np.float64`."""
    return given.numbers == expected.numbers and given.digests == expected.digests


def close(given: Answer, expected: Answer) -> bool:
    if len(given.numbers) != len(expected.numbers):
        return False
    if not np.allclose(given.numbers, expected.numbers, rtol=TOLERANCE, atol=0):
        return False
    if given.digests == expected.digests:
        return True
    if given.hashed is None or expected.hashed is None or given.hashed.shape != expected.hashed.shape:
        return False
    return bool(np.linalg.norm(given.hashed - expected.hashed) <= TOLERANCE * np.linalg.norm(expected.hashed))
