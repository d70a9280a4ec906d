"""Peak memory above the inputs, and how time grows with the data, for two array workloads. Needs glibc.

Each figure comes from a fresh kernel. Before every run the last result is dropped, malloc returns its free
pages, and the process's peak resident size is reset. A peak includes the run's result.

The first run's peak includes LLVM, and whatever NumPy does before a loop is compiled. A later run's has
neither. "Kept" is what stays resident after all the runs, so a buffer cached between them would show there,
and grow with the data.

Exits with 1 unless later runs peak under half of stock's, and take at most ten times as long on ten times
the data. It needs about 9 GB.
"""

import argparse
import sys
from contextlib import ExitStack
from typing import NamedTuple

from probes import WORKLOADS, Probe, cells, fresh_kernel

from cellgraph.kernel.verify.runner import OURS, STOCK

#: The literal that sets each workload's size.
SIZES = {"option_prices": "6_000_000", "kmeans": "60_000"}
GROWTH = 10
PEAK_SHARE = 0.5

SCALES = """
import ctypes as _ctypes, gc as _gc, pathlib as _pathlib

def _megabytes(field):
    return int(_pathlib.Path("/proc/self/status").read_text().split(field + ":")[1].split()[0]) * 1024 / 1e6

def _settle():
    for name in [name for name in globals() if name not in _inputs and not name.startswith("_")]:
        del globals()[name]
    _gc.collect()
    _ctypes.CDLL(None).malloc_trim(0)
    _pathlib.Path("/proc/self/clear_refs").write_text("5")
    return _megabytes("VmRSS")

_inputs = set(globals())
"""


class Figures(NamedTuple):
    first_peak: float
    later_peak: float
    kept: float
    first_seconds: float
    later_seconds: float
    outputs: list[list[str]]


class Trial:
    """A workload at one size, in a kernel of its own."""

    def __init__(self, probe: Probe, workload: str, scale: int) -> None:
        text = (WORKLOADS / "arrays" / f"{workload}.py").read_text(encoding="utf-8")
        assert SIZES[workload] in text
        for source, timed in cells(text.replace(SIZES[workload], str(int(SIZES[workload]) * scale))):
            if timed:
                break
            probe.run(source)
        probe.run(SCALES)
        self._probe, self._timed = probe, source
        self._first_floor = self._floor = probe.evaluate("_settle()")
        self._runs: list[tuple[float, float, list[str]]] = []

    def run(self) -> None:
        seconds, lines = self._probe.time(self._timed)
        self._runs.append((self._probe.evaluate("_megabytes('VmHWM')") - self._floor, seconds, lines))
        self._floor = self._probe.evaluate("_settle()")

    def figures(self) -> Figures:
        peaks, seconds, outputs = map(list, zip(*self._runs, strict=True))
        kept = self._floor - self._first_floor
        return Figures(peaks[0], max(peaks[1:]), kept, seconds[0], min(seconds[1:]), outputs)


def measure(workload: str, runs: int) -> dict[tuple[str, int], Figures]:
    """By kernel and scale. They run in turns, so that a busy spell slows them alike."""
    with ExitStack() as kernels:
        trials = {
            (kernel, scale): Trial(kernels.enter_context(fresh_kernel(kernel)), workload, scale)
            for kernel in (STOCK, OURS)
            for scale in (1, GROWTH)
        }
        for _ in range(runs):
            for trial in trials.values():
                trial.run()
    return {key: trial.figures() for key, trial in trials.items()}


def compare(workload: str, runs: int) -> tuple[list[str], list[str], list[str]]:
    """The rows for memory, those for time, and what was missed."""
    memory, timing, missed = [], [], []
    figures = measure(workload, runs)
    for scale in (1, GROWTH):
        stock, ours = figures[STOCK, scale], figures[OURS, scale]
        first, later = ours.first_peak / stock.first_peak, ours.later_peak / stock.later_peak
        memory.append(
            f"| {workload} | {scale}x | {stock.first_peak:.0f} | {ours.first_peak:.0f} ({first:.0%}) "
            f"| {stock.later_peak:.0f} | {ours.later_peak:.0f} ({later:.0%}) "
            f"| {stock.kept:.0f} | {ours.kept:.0f} |"
        )
        if later >= PEAK_SHARE:
            missed.append(f"{workload} at {scale}x peaks at {later:.0%} of stock's memory")
        if ours.outputs != stock.outputs:
            missed.append(f"{workload} at {scale}x prints something else")
    for kernel in (STOCK, OURS):
        small, large = figures[kernel, 1], figures[kernel, GROWTH]
        pairs = (small.first_seconds, large.first_seconds), (small.later_seconds, large.later_seconds)
        columns = " | ".join(f"{before:.3f} | {after:.3f} | {after / before:.1f}" for before, after in pairs)
        timing.append(f"| {workload} | {kernel} | {columns} |")
        if kernel == OURS and (ratio := large.later_seconds / small.later_seconds) > GROWTH:
            missed.append(f"{workload} takes {ratio:.2f} times as long on {GROWTH} times the data")
    return memory, timing, missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=SIZES)
    parser.add_argument("--runs", type=int, default=4, choices=range(2, 21), metavar="N")
    arguments = parser.parse_args()
    results = [compare(name, arguments.runs) for name in SIZES if arguments.only in (None, name)]
    memory, timing, missed = ([row for rows in part for row in rows] for part in zip(*results, strict=True))
    print(
        "| MB above the inputs | data | first run: stock | cellgraph, with its compiler "
        "| later runs: stock | cellgraph | kept: stock | cellgraph |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|", *memory, "", sep="\n")
    print(f"| seconds | kernel | first run: 1x | {GROWTH}x | ratio | later runs: 1x | {GROWTH}x | ratio |")
    print("|---|---|--:|--:|--:|--:|--:|--:|", *timing, sep="\n")
    for miss in missed:
        print(f"missed: {miss}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
