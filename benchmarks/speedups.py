"""Times the workloads on the stock kernel and on cellgraph, in turns, and prints a Markdown table.

A workload is a notebook in which `# %%` starts each cell. Its `# %% timed` cell is run several times.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from probes import TIMEOUT, WORKLOADS, cells

from cellgraph.kernel.verify.runner import OURS, STOCK, start_kernel


def measure(path: Path, runs: int) -> tuple[list[float], list[float], bool]:
    """Stock's times, ours, and whether every output was the same."""
    theirs, ours, same = [], [], True
    with (
        tempfile.TemporaryDirectory() as folder,
        start_kernel(STOCK, Path(folder)) as stock,
        start_kernel(OURS, Path(folder)) as cellgraph,
    ):
        for source, timed in cells(path.read_text(encoding="utf-8")):
            for _ in range(runs if timed else 1):
                expected, given = stock.run(source, TIMEOUT), cellgraph.run(source, TIMEOUT)
                same &= expected.lines == given.lines and not expected.error_name
                if timed:
                    theirs.append(expected.seconds)
                    ours.append(given.seconds)
    return theirs, ours, same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", type=Path, default=sorted(WORKLOADS.glob("*/*.py")))
    parser.add_argument("--runs", type=int, default=4, choices=range(2, 21), metavar="N")
    arguments = parser.parse_args()
    print("| workload | stock | first run | later runs | same output |\n|---|--:|--:|--:|---|")
    all_same = True
    for path in arguments.workloads:
        theirs, ours, same = measure(path, arguments.runs)
        best, all_same = min(theirs), all_same and same
        figures = f"{best:.2f} s | {best / ours[0]:.2f}x | {best / min(ours[1:]):.2f}x"
        print(f"| {path.parent.name}/{path.stem} | {figures} | {'yes' if same else 'NO'} |", flush=True)
    return 0 if all_same else 1


if __name__ == "__main__":
    sys.exit(main())
