"""Whole notebooks, each a kind of fault that Python compilers have shipped, on real kernels."""

import json
import re
from pathlib import Path

import pytest

from cellgraph.kernel.verify.runner import OURS, STOCK, start_kernel

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.py"))
COUNTERS = "import cellgraph, json; print(json.dumps(cellgraph.counters()))"
TIMEOUT = 300


def outputs(kernel, cells):
    return [kernel.run(cell, TIMEOUT).lines for cell in cells]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_eager_mode_shows_what_the_stock_kernel_shows(case, tmp_path, monkeypatch):
    monkeypatch.setenv("CELLGRAPH_MODE", "eager")
    cells = [cell.strip("\n") for cell in re.split(r"^# %%.*\n", case.read_text(), flags=re.M)[1:]]
    with start_kernel(STOCK, tmp_path) as stock:
        expected = outputs(stock, cells)
    with start_kernel(OURS, tmp_path) as ours:
        assert outputs(ours, cells) == expected
        (printed,) = outputs(ours, [COUNTERS])
    counters = json.loads(re.search(r"\{.*\}", "".join(printed)).group())
    assert counters["compiler_errors"] == 0
    assert counters["native_entries"] > 0
