"""The picture in docs/performance.md: each contender's speed-up over stock, warm and on the first run."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from cellgraph.kernel.verify.runner import OURS, STOCK
from comparison.programs import JAX, NUMBA, NUMEXPR, PARALLEL, PYPY
from comparison.report import Results

STYLES = {
    OURS: {"marker": "o", "color": "#d55e00", "s": 46, "zorder": 4},
    NUMBA: {"marker": "s", "color": "#0072b2", "s": 26, "zorder": 3},
    PARALLEL: {"marker": "s", "facecolor": "none", "edgecolor": "#0072b2", "s": 26, "zorder": 3},
    JAX: {"marker": "^", "color": "#009e73", "s": 32, "zorder": 3},
    NUMEXPR: {"marker": "x", "color": "#555555", "s": 24, "zorder": 2},
    PYPY: {"marker": "D", "color": "#cc79a7", "s": 20, "zorder": 2},
}


def draw(results: Results, path: Path) -> None:
    best = {workload: min(row[STOCK].seconds) for workload, row in results.items()}
    order = sorted(results, key=lambda workload: best[workload] / results[workload][OURS].warm)
    figure = Figure(figsize=(10, 1.4 + 0.22 * len(order)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = {"warm": "Warm run", "first": "First run, with compiling"}
    for axes, (run, title) in zip(panels, titles.items(), strict=True):
        for name, style in STYLES.items():
            rows = [k for k, workload in enumerate(order) if name in results[workload]]
            gains = [best[order[k]] / getattr(results[order[k]][name], run) for k in rows]
            axes.scatter(gains, rows, label=name, **style)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(
            xscale="log", title=title, xlabel="speed-up over the stock kernel", ylim=(-0.7, len(order) - 0.3)
        )
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(color="#e4e4e4")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(order)), order, fontsize=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=110)
