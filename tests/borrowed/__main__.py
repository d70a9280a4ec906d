"""Runs CPython's and NumPy's own tests, from their installed copies, with their functions compiled.

Exits with 1 if any fails that passes on CPython.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CPYTHON = """
    augassign binop bool complex float int long numeric_tower pow unary compare math cmath
    list tuple dict set deque defaultdict range slice enumerate iter sort heapq
    dictcomps generators yield_from scope global keywordonlyarg
    exceptions exception_variations raise with
"""
_NUMPY = "umath ufunc scalarmath indexing indexerrors"
SUITES = [
    *(f"test.test_{name}" for name in _CPYTHON.split()),
    *(f"numpy._core.tests.test_{name}" for name in _NUMPY.split()),
    *(f"numpy._core.tests.test_multiarray::Test{name}" for name in ("Stats", "MinMax", "Argmax", "Argmin")),
]
#: Corners that docs/testing.md lists.
_LEFT_OUT = " or ".join(
    (
        "test_reduce_mutating_builtins_iter",
        "testSettingException",
        "TestTracebackType and test_attrs",
        "test_ufunc_out_casterrors",
        "test_reduce_casterrors",
    )
)


def outcomes(suite, mode, options):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.touch()
        command = [sys.executable, "-m", "pytest", "-p", "borrowed.plugin", "--assert=plain", "--tb=native"]
        settings = {"CELLGRAPH_MODE": mode, "BORROWED_LOG": log, "PYTHONPATH": Path(__file__).parents[1]}
        settings["CELLGRAPH_CACHE_DIR"] = folder
        arguments = [*command, "-c", os.devnull, "-p", "no:cacheprovider", "--pyargs", suite, *options]
        subprocess.run(arguments, cwd=folder, env=os.environ | settings, capture_output=True)
        return {row["test"]: row for row in map(json.loads, log.read_text().splitlines())}


def main():
    parser = argparse.ArgumentParser(prog="borrowed", description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES)
    parser.add_argument("-k", default=f"not ({_LEFT_OUT})", help="pytest's expression for choosing tests")
    arguments, passed, native, broken = parser.parse_args(), 0, 0, 0
    for suite in arguments.suites:
        stock, ours = (outcomes(suite, mode, ["-k", arguments.k]) for mode in ("off", "eager"))
        rows = [
            ours.get(test, {"test": test, "outcome": "was not reached"})
            for test, row in stock.items()
            if row["outcome"] == "passed"
        ]
        failures = [row for row in rows if row["outcome"] != "passed"]
        compiled = sum(row.get("native", False) for row in rows)
        print(f"{suite}: {len(rows)} pass on CPython, {compiled} ran native code, {len(failures)} fail")
        for row in failures[:20]:
            print(f"  {row['test']} {row['outcome']}\n{row.get('details', '')}")
        passed, native, broken = passed + len(rows), native + compiled, broken + len(failures)
    print(f"In all: {passed} pass on CPython, {native} ran native code, {broken} fail")
    return 1 if broken or not native else 0


if __name__ == "__main__":
    sys.exit(main())
