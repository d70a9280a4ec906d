"""What the processor can do, as far as it decides which code to write. That comes before LLVM has started."""

from __future__ import annotations

import os
import platform
from functools import cache
from pathlib import Path

#: For tests: LLVM's name for a CPU that has fewer instructions than this one.
OTHER_CPU = os.environ.get("CELLGRAPH_TEST_CPU", "")


@cache
def _features() -> frozenset[str]:
    """None are known where the system does not list them. That costs only speed."""
    try:
        with Path("/proc/cpuinfo").open(encoding="ascii", errors="replace") as listing:
            flags = next((line for line in listing if line.startswith("flags")), "")
    except OSError:
        return frozenset()
    return frozenset(() if OTHER_CPU else flags.split())


def has_mask_registers() -> bool:
    """Without them a mask is a vector as wide as its numbers, and changing its width is slow."""
    return "avx512f" in _features()


def has_fused_multiply_add() -> bool:
    return "fma" in _features() or platform.machine() in ("aarch64", "arm64")
