"""How much longer a cell takes when it must be compiled than once it has been.

That bounds the time from hot to native from above, since it includes the bytecode and the draft that ran.
"""

import statistics
import time

from probes import WORKLOADS, Probe, cells, fresh_kernel

NAMES = ("loops/alignment", "loops/relaxation", "loops/ising", "loops/mandelbrot", "arrays/lorenz_rk4")
ROUNDS = 3
#: Polishing, which follows a cell, is over by then.
PAUSE_SECONDS = 0.7
COMPILED = "__import__('cellgraph').counters()['regions_compiled']"
FORGET = "import os, shutil; shutil.rmtree(os.path.join(os.environ['CELLGRAPH_CACHE_DIR'], 'objects'))"


def delay(probe: Probe, text: str, edit: int) -> float:
    """Each `edit` moves every line, which makes the functions new."""
    before = probe.evaluate(COMPILED)
    for source, is_timed in cells(text):
        edited = "#\n" * edit + source
        if not is_timed:
            probe.run(edited)
            continue
        times = []
        for _ in range(3):
            times.append(probe.time(edited)[0])
            time.sleep(PAUSE_SECONDS)
    assert probe.evaluate(COMPILED) > before
    return times[0] - min(times[1:])


def measure(text: str) -> tuple[float, float, float]:
    with fresh_kernel("cellgraph") as probe:
        first, cached = delay(probe, text, 0), delay(probe, text, 1)
        probe.run(FORGET)
        return first, delay(probe, text, 2), cached


def main() -> None:
    print("| median ms | a kernel's first | a later one | a later one, from the cache |\n|---|--:|--:|--:|")
    for name in NAMES:
        rounds = [measure((WORKLOADS / f"{name}.py").read_text(encoding="utf-8")) for _ in range(ROUNDS)]
        medians = (f"{1e3 * statistics.median(column):.0f}" for column in zip(*rounds, strict=True))
        print(f"| {name} | {' | '.join(medians)} |", flush=True)


if __name__ == "__main__":
    main()
