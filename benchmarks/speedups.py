"""Times the workloads on the stock kernel, on cellgraph and as ports to its peers, and prints tables.

A workload is a notebook in which `# %%` starts each cell. Its `# %% timed` cell is run several times.
docs/performance.md gives the method. Exits with 1 if any answer is wrong; a missed target is only reported.
"""

import argparse
import json
import shutil
import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

from comparison import chart, report
from comparison.contenders import PYPY_COMMAND
from comparison.contest import Result, contest
from comparison.programs import JAX, NUMBA, NUMEXPR, PARALLEL, PYPY
from probes import WORKLOADS

BUILD = Path(__file__).parents[1] / "build"
PEERS = {"numba": NUMBA, "parallel": PARALLEL, "jax": JAX, "numexpr": NUMEXPR, "pypy": PYPY}


def is_installed(peer: str) -> bool:
    return bool(shutil.which(PYPY_COMMAND) if peer == PYPY else find_spec(peer.split()[0].lower()))


def measure(workloads: dict[str, Path], peers: list[str], runs: int, saved: Path) -> report.Results:
    results: report.Results = {}
    for name, path in workloads.items():
        results[name] = contest(path, peers, runs)
        print(report.times({name: results[name]}).splitlines()[-1], file=sys.stderr, flush=True)
        saved.write_text(json.dumps(results, default=asdict, indent=1), encoding="utf-8")
    return results


def load(saved: Path) -> report.Results:
    rows = json.loads(saved.read_text(encoding="utf-8"))
    return {workload: {name: Result(**raw) for name, raw in row.items()} for workload, row in rows.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="only workloads whose FOLDER/NAME contains one of these")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="only these, or none")
    parser.add_argument(
        "--runs", type=int, default=6, choices=range(1, 51), metavar="N", help="most warm runs"
    )
    parser.add_argument("--json", type=Path, default=BUILD / "speedups.json", help="the raw results")
    parser.add_argument("--chart", type=Path, default=BUILD / "speedups.png")
    parser.add_argument("--reuse", action="store_true", help="report from the raw results, and run nothing")
    arguments = parser.parse_args()

    workloads = {f"{path.parent.name}/{path.stem}": path for path in sorted(WORKLOADS.glob("*/*.py"))}
    for name in arguments.names:
        if not any(name in workload for workload in workloads):
            parser.error(f"no workload's name contains {name!r}")
    chosen = {
        name: path for name, path in workloads.items() if any(n in name for n in arguments.names or [""])
    }
    for path in (arguments.json, arguments.chart):
        path.parent.mkdir(parents=True, exist_ok=True)

    if arguments.reuse:
        results = {name: row for name, row in load(arguments.json).items() if name in chosen}
    else:
        peers = [PEERS[peer] for peer in PEERS if peer in arguments.peers]
        for peer in [peer for peer in peers if not is_installed(peer)]:
            print(f"{peer} is not installed, so it is left out", file=sys.stderr)
            peers.remove(peer)
        results = measure(chosen, peers, arguments.runs, arguments.json)
    print(report.times(results), report.costs(results), report.targets(results), sep="\n\n")
    chart.draw(results, arguments.chart)
    return 0 if all(result.correct for row in results.values() for result in row.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
