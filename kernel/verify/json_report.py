"""The verdicts for other programs. docs/verify.md lists the keys."""

import json
from typing import Any

from cellgraph.kernel.verify.compare import Comparison, Outcome, exit_status
from cellgraph.kernel.verify.remarks import about_cell


def format_json(outcomes: list[Outcome], seed: int | None) -> str:
    facts = {"status": exit_status(outcomes), "seed": seed, "notebooks": list(map(_notebook, outcomes))}
    return json.dumps(facts, indent=1)


def _notebook(outcome: Outcome) -> dict[str, Any]:
    return {
        "path": str(outcome.path),
        "result": outcome.verdict,
        "problem": outcome.problem,
        **_times(*outcome.seconds),
        "cells": list(map(_cell, outcome.comparisons)),
        "report": outcome.report,
    }


def _cell(comparison: Comparison) -> dict[str, Any]:
    return {
        "number": comparison.cell.number,
        "title": comparison.cell.title,
        "result": comparison.verdict,
        **_times(*comparison.seconds),
        "raises": comparison.stock and comparison.stock.error_name,
        "details": list(about_cell(comparison)),
    }


def _times(stock: float | None, ours: float | None) -> dict[str, float | None]:
    ratio = stock / ours if stock and ours else None
    return {"stock_seconds": stock, "cellgraph_seconds": ours, "speedup": ratio}
