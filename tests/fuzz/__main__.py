"""Compares generated sessions on CPython and on cellgraph. Exits with 1 if any differs or crashes."""

import argparse
import faulthandler
import gc
import multiprocessing
import os
import sys
import time
from collections import Counter
from pathlib import Path

import nbformat

from cellgraph.compiler.ir import inspection
from cellgraph.compiler.ir.op import OPS
from cellgraph.compiler.ir.verify import verify
from cellgraph.compiler.native import disk_cache
from cellgraph.compiler.ops import load_array_ops, load_container_ops

from .shrink import shrink
from .trial import WAYS, Result, run_trial
from .writer import POLISHED, session

_SECONDS_PER_SESSION = 120


def _serve(pipe):
    faulthandler.enable()
    disk_cache.set_folder(os.devnull)
    inspection.inspectors.append(verify)
    while True:
        pipe.send(run_trial(*pipe.recv()))
        gc.collect()
        gc.freeze()


class Worker:
    """Trials run in a child, so that a crash or a hang is a finding like any other."""

    def __init__(self):
        self._child = None

    def run(self, cells, seed, ways):
        if self._child is None:
            self._pipe, theirs = multiprocessing.Pipe()
            self._child = multiprocessing.get_context("fork").Process(
                target=_serve, args=(theirs,), daemon=True
            )
            self._child.start()
            theirs.close()
        self._pipe.send((cells, seed, ways, seed % POLISHED == 0))
        try:
            if self._pipe.poll(_SECONDS_PER_SESSION):
                return self._pipe.recv()
            ending = "it did not finish"
        except EOFError:
            ending = "the process died"
        self._child.kill()
        self._child = None
        return Result(ending, "", False, Counter())


def _report(worker, cells, seed, result, arguments):
    ways = (result.way,) if result.way else arguments.ways
    if arguments.shrink:
        cells = shrink(cells, lambda fewer: worker.run(fewer, seed, ways).difference, arguments.shrink)
        result = worker.run(cells, seed, ways)
    arguments.output.mkdir(parents=True, exist_ok=True)
    path = arguments.output / f"seed_{seed}.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), path)
    print(f"\nseed {seed}, {'/'.join(ways)}: {path}\n{result.difference}")
    print(*(f"# %%\n{cell}" for cell in cells[1:] if arguments.shrink), sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--shrink", type=float, default=120, help="seconds to spend on each failure")
    parser.add_argument("--output", type=Path, default=Path("build/fuzz"))
    arguments, worker, started = parser.parse_args(), Worker(), time.monotonic()
    native, failed, ops = 0, 0, Counter()
    for seed in range(arguments.first, arguments.first + arguments.sessions):
        cells = session(seed)
        result = worker.run(cells, seed, arguments.ways)
        native, ops = native + result.is_native, ops + result.ops
        if result.difference:
            failed += 1
            _report(worker, cells, seed, result, arguments)
    load_container_ops()
    load_array_ops()
    unreached = sorted(name for name, op in OPS.items() if op.overloads and name not in ops)
    print(f"\nOps never reached ({len(unreached)}; {len(ops)} were):", *unreached)
    share, seconds = native / arguments.sessions, time.monotonic() - started
    print(
        f"{arguments.sessions} sessions in {seconds:.0f} s, {share:.1%} reaching native code, {failed} failed"
    )
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
