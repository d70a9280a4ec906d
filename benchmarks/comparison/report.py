"""The tables and the targets, as Markdown."""

from collections.abc import Callable
from statistics import geometric_mean
from typing import NamedTuple

from cellgraph.kernel.verify.runner import OURS, STOCK
from comparison.contest import Result
from comparison.programs import JAX, NUMBA, PARALLEL, PEERS

Results = dict[str, dict[str, Result]]
COLUMNS = (STOCK, OURS, *PEERS)


class Target(NamedTuple):
    """Our speed-up over the best of some rivals, on the workloads that the first of them runs."""

    name: str
    rivals: tuple[str, ...]
    theirs: Callable[[Result], float]
    ours: Callable[[Result], float]
    mean: float | None
    floor: float | None
    with_redesigns: bool = True

    def ratios(self, results: Results) -> dict[str, float]:
        return {
            workload: min(self.theirs(row[rival]) for rival in self.rivals if rival in row)
            / self.ours(row[OURS])
            for workload, row in results.items()
            if self.rivals[0] in row and (self.with_redesigns or not row[self.rivals[0]].redesigned)
        }


def _warm(result: Result) -> float:
    return result.warm


def _first(result: Result) -> float:
    return result.first


def _best(result: Result) -> float:
    return min(result.seconds)


TARGETS = (
    Target("warm, against serial Numba", (NUMBA,), _warm, _warm, 1.3, 0.6),
    Target("warm, against the better Numba port", (NUMBA, PARALLEL), _warm, _warm, 1.0, None),
    Target("warm, against serial Numba, without †", (NUMBA,), _warm, _warm, 1.3, 0.6, with_redesigns=False),
    Target(
        "warm, against the better port, without †",
        (NUMBA, PARALLEL),
        _warm,
        _warm,
        1.0,
        None,
        with_redesigns=False,
    ),
    Target("warm, against JAX", (JAX,), _warm, _warm, 1.0, None),
    Target("first run, against serial Numba's", (NUMBA,), _first, _first, 3.0, None),
    Target("first run, against stock's best", (STOCK,), _best, _first, None, 0.9),
)


def times(results: Results) -> str:
    def cell(result: Result, row: dict[str, Result]) -> str:
        warm = _milliseconds(result.warm)
        fastest = result.warm == min(other.warm for other in row.values())
        return (
            f"{f'**{warm}**' if fastest else warm} / {_milliseconds(result.first)}{' †' * result.redesigned}"
        )

    return _table("ms: warm / first run", results, cell)


def costs(results: Results) -> str:
    def cell(result: Result, _: dict[str, Result]) -> str:
        bits = "=" if result.same_bits else "≈" if result.correct else "WRONG"
        return f"{result.peak_megabytes:.0f} {bits} {result.changed_lines}"

    return _table("peak MB, bits, lines changed", results, cell)


def targets(results: Results) -> str:
    lines = ["| cellgraph's speed-up | workloads | geometric mean | least | target | met | under the floor |"]
    lines.append("|---|--:|--:|--:|---|---|---|")
    for target in TARGETS:
        if not (ratios := target.ratios(results)):
            continue
        mean = geometric_mean(ratios.values())
        under = [
            name for name in sorted(ratios, key=ratios.__getitem__) if ratios[name] < (target.floor or 0)
        ]
        wanted = [
            f"{word} {bound}x" for word, bound in [("mean", target.mean), ("floor", target.floor)] if bound
        ]
        met = "yes" if mean >= (target.mean or 0) and not under else "no"
        missing = ", ".join(f"{name.split('/')[1]} {ratios[name]:.2f}x" for name in under)
        figures = f"{len(ratios)} | {mean:.2f}x | {min(ratios.values()):.2f}x"
        lines.append(f"| {target.name} | {figures} | {', '.join(wanted)} | {met} | {missing} |")
    same = sum(row[OURS].same_bits for row in results.values())
    return "\n".join(
        [*lines, "", f"cellgraph's output equals stock's on {same} of {len(results)} workloads."]
    )


def _table(corner: str, results: Results, cell: Callable[[Result, dict[str, Result]], str]) -> str:
    columns = [name for name in COLUMNS if any(name in row for row in results.values())]
    lines = [f"| {corner} | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    for workload, row in results.items():
        lines.append(f"| {workload} | {' | '.join(cell(row[n], row) if n in row else '' for n in columns)} |")
    return "\n".join(lines)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.{1 if seconds < 0.1 else 0}f}"
