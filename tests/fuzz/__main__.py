"""Compares generated sessions on CPython and on cellgraph. Exits with 1 if any differs or crashes."""

import argparse
import faulthandler
import gc
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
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

#: A cut can make a loop endless.
_SECONDS_PER_SESSION, _SECONDS_PER_CUT = 120, 8
#: A process keeps much of each session that it has run, so it runs only this many.
_BATCH = 100
#: Freeing a session tests the code that lets go of its regions, but takes a tenth of its time.
_COLLECTED = 4


def _serve(pipe, cache):
    faulthandler.enable()
    disk_cache.set_folder(cache)
    inspection.inspectors.append(verify)
    for count in itertools.count():
        pipe.send(run_trial(*pipe.recv()))
        if count % _COLLECTED == 0:
            gc.collect()
        gc.freeze()


class Worker:
    """Trials run in a child, so that a crash or a hang is a finding like any other."""

    def __init__(self, cache):
        self._child, self._cache = None, cache

    def stop(self):
        if self._child is not None:
            self._child.kill()
            self._child.join()
        self._child = None

    def run(self, cells, seed, ways, seconds=None):
        if self._child is None:
            self._pipe, theirs = multiprocessing.Pipe()
            self._child = multiprocessing.get_context("fork").Process(
                target=_serve, args=(theirs, self._cache), daemon=True
            )
            self._child.start()
            theirs.close()
        self._pipe.send((cells, seed, ways, seed % POLISHED == 0))
        try:
            if self._pipe.poll(seconds or _SECONDS_PER_SESSION):
                return self._pipe.recv()
            ending = "it did not finish"
        except EOFError:
            ending = "the process died"
        self.stop()
        return Result(ending, "", False, Counter())


def _report(worker, cells, seed, result, arguments):
    ways = (result.way,) if result.way else arguments.ways
    if arguments.shrink:

        def fails_alike(fewer):
            return worker.run(fewer, seed, ways, _SECONDS_PER_CUT).difference[:8] == result.difference[:8]

        cells = shrink(cells, fails_alike, arguments.shrink)
        result = worker.run(cells, seed, ways)
    arguments.output.mkdir(parents=True, exist_ok=True)
    path = arguments.output / f"seed_{seed}.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), path)
    print(f"\nseed {seed}, {'/'.join(ways)}: {path}\n{result.difference}")
    print(*(f"# %%\n{cell}" for cell in cells[1:] if arguments.shrink), sep="\n", flush=True)


def _run_batch(arguments, cache, seeds):
    worker, results = Worker(cache), []
    for seed in seeds:
        cells = session(seed)
        results.append(result := worker.run(cells, seed, arguments.ways))
        if result.difference:
            _report(worker, cells, seed, result, arguments)
    worker.stop()
    return results


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--shrink", type=float, default=120, help="seconds to spend on each failure")
    parser.add_argument("--output", type=Path, default=Path("build/fuzz"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes")
    arguments, started = parser.parse_args(), time.monotonic()
    seeds = range(arguments.first, arguments.first + arguments.sessions)
    batches = [seeds[start : start + _BATCH] for start in range(0, len(seeds), _BATCH)]
    done, native, failed, ops = 0, 0, 0, Counter()
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(arguments.jobs) as pool:
        for results in pool.map(partial(_run_batch, arguments, cache), batches):
            for result in results:
                native, failed = native + result.is_native, failed + bool(result.difference)
                ops.update(result.ops)
            done += len(results)
            print(f"{done} done, {native} native, {failed} failed", file=sys.stderr, flush=True)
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
