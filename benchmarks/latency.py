"""How long a loop takes from hot to native, and how much longer its cell takes than once it is compiled."""

import statistics
import time

from probes import WORKLOADS, Probe, cells, fresh_kernel

NAMES = ("loops/alignment", "loops/relaxation", "loops/ising", "loops/mandelbrot", "arrays/lorenz_rk4")
ROUNDS = 3
#: Polishing, which follows a cell, is over by then.
PAUSE_SECONDS = 0.7
SPOTS = "__import__('cellgraph').report()['spots']"
FORGET = "import os, shutil; shutil.rmtree(os.path.join(os.environ['CELLGRAPH_CACHE_DIR'], 'objects'))"


def compile_seconds(probe: Probe) -> dict[tuple[str, int, str], float]:
    return {
        (spot["cell"], spot["line"], spot["kind"]): sum(
            region["compile_seconds"] for region in spot["regions"]
        )
        for spot in probe.evaluate(SPOTS)
    }


def delays(probe: Probe, text: str, edit: int) -> tuple[float, float]:
    """Of the first run's regions and of its cell. Each `edit` moves every line, so the functions are new."""
    earlier, times, compiling = compile_seconds(probe), [], 0.0
    for source, is_timed in cells(text):
        edited = "#\n" * edit + source
        if not is_timed:
            probe.run(edited)
        for run in range(3 * is_timed):
            times.append(probe.time(edited)[0])
            if run == 0:
                compiling = sum(
                    spent for place, spent in compile_seconds(probe).items() if place not in earlier
                )
            time.sleep(PAUSE_SECONDS)
    assert compiling > 0
    return compiling, times[0] - min(times[1:])


def measure(text: str) -> tuple[float, ...]:
    with fresh_kernel("cellgraph") as probe:
        first, cached = delays(probe, text, 0), delays(probe, text, 1)
        probe.run(FORGET)
        return (*first, *delays(probe, text, 2), *cached)


def main() -> None:
    print("| median ms: hot to native / the cell's delay | a kernel's first | a later one | from the cache |")
    print("|---|--:|--:|--:|")
    for name in NAMES:
        rounds = [measure((WORKLOADS / f"{name}.py").read_text(encoding="utf-8")) for _ in range(ROUNDS)]
        medians = [f"{1e3 * statistics.median(column):.0f}" for column in zip(*rounds, strict=True)]
        pairs = map(" / ".join, zip(medians[::2], medians[1::2], strict=True))
        print(f"| {name} | {' | '.join(pairs)} |", flush=True)


if __name__ == "__main__":
    main()
