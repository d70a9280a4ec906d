"""The bandwidth of a fused expression, as a share of a plain copy's on as many threads.

Both run as ordinary cells, in turns, and both write a new array. The expression moves 24 bytes for each
element (two reads and a write) and the copy 16. The copy is NumPy's own, on the stock kernel, with an equal
slice for each thread. Exits with 1 if the share is under 80%.
"""

import argparse
import os
import sys
from typing import NamedTuple

from probes import fresh_kernel

from cellgraph.compiler.native import pool
from cellgraph.kernel.verify.runner import OURS, STOCK

ELEMENTS = 20_000_000
TARGET = 0.8
EXPRESSION = "2*a + b*b - a"

INPUTS = f"""
import hashlib
import numpy as np
a, b = np.random.default_rng(0).random((2, {ELEMENTS}))
a, b = a.copy(), b.copy()
"""
COPIER = """
from concurrent.futures import ThreadPoolExecutor
helpers = ThreadPoolExecutor({threads})

def copy(source):
    target = np.empty_like(source)
    mine, *others = zip(np.array_split(target, {threads}), np.array_split(source, {threads}))
    pending = [helpers.submit(np.copyto, *pair) for pair in others]
    np.copyto(*mine)
    for part in pending:
        part.result()
    return target
"""
DIGEST = "hashlib.sha1(c).hexdigest()"


class Best(NamedTuple):
    copy: float
    fused: float
    stock: float


def measure(threads: int, runs: int) -> Best:
    os.environ["CELLGRAPH_THREADS"] = str(threads)
    with fresh_kernel(STOCK) as stock, fresh_kernel(OURS) as ours:
        stock.run(INPUTS + COPIER.format(threads=threads))
        ours.run(INPUTS)
        turns = (stock, "copy(a)"), (ours, EXPRESSION), (stock, EXPRESSION)
        seconds: list[list[float]] = [[] for _ in turns]
        for _ in range(runs):
            for (probe, value), taken in zip(turns, seconds, strict=True):
                probe.run("c = None")  # Freeing the last result is no part of the work.
                taken.append(probe.time(f"c = {value}")[0])
        if ours.evaluate(DIGEST) != stock.evaluate(DIGEST):
            sys.exit("the kernels' results differ")
        if not ours.evaluate("__import__('cellgraph').counters()['native_entries']"):
            sys.exit("the expression was never compiled")
    return Best(*map(min, seconds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, pool.threads()}), metavar="N")
    parser.add_argument("--runs", type=int, default=20, choices=range(2, 201), metavar="N")
    arguments = parser.parse_args()
    print(f"| threads | copy | `{EXPRESSION}` | share of the copy's bandwidth | on the stock kernel |")
    print("|--:|--:|--:|--:|--:|")
    shares = []
    for threads in arguments.threads:
        best = measure(threads, arguments.runs)
        copied, fused = 16 * ELEMENTS / best.copy, 24 * ELEMENTS / best.fused
        shares.append(fused / copied)
        print(
            f"| {threads} | {best.copy * 1e3:.1f} ms, {copied / 1e9:.1f} GB/s "
            f"| {best.fused * 1e3:.1f} ms, {fused / 1e9:.1f} GB/s "
            f"| {shares[-1]:.0%} | {best.stock * 1e3:.1f} ms |",
            flush=True,
        )
    return 0 if min(shares) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
