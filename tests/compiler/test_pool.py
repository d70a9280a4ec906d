"""The thread pool, driven through a region that only hands it a job."""

import contextlib
import ctypes
import os
import platform
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from cellgraph.compiler.native import jit, pool
from cellgraph.compiler.native.builder import BYTE, I32, I64, PTR, Builder, Module, Reg
from cellgraph.session.session import Session

#: Only so that a hang fails instead of blocking the suite.
PATIENCE = 30
ROW = np.dtype([(name, np.int64) for name in ("runs", "thread", "rounding", "result")])
HEADER_BYTES = 16
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="looks at threads through /proc")
forks = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def write_task(module):
    """Counts itself in, waits until the job's quorum has arrived, and fills in its row."""
    b = Builder(module, "task", I64, [PTR, I64])
    job, index = b.arguments
    row = job.offset(index * ROW.itemsize + HEADER_BYTES)
    buffer = b.variable(BYTE, count=1 << 20)
    b.write(f"store volatile i8 1, {buffer}")
    for counter in (row, job):
        b.compute(I64, f"atomicrmw add {counter}, i64 1 seq_cst")
    with b.count(b.constant(I64, PATIENCE * 1000)):
        arrived, quorum = (
            b.compute(I64, f"load atomic i64, {job.offset(n)} seq_cst, align 8") for n in (0, 8)
        )
        with b.when(arrived >= quorum):
            row.store(b.call("pthread_self", I64), 8)
            row.store(b.call("fegetround", I32).resize(I64), 16)
            b.end(f"ret {row.load(I64, 24)}")
        b.call("usleep", I32, b.constant(I32, 1000))
    b.end("ret i64 -1")
    b.close()


@cache
def region():
    module = Module()
    write_task(module)
    b = Builder(module, "region", PTR, [PTR, PTR, I64])
    job, count = (b.call("PyLong_AsLongLong", I64, b.arguments[1].load(PTR, n)) for n in (0, 8))
    result = pool.run(b, Reg(b, PTR, "@task"), job.cast("inttoptr", PTR), count)
    b.end(f"ret {b.call('PyLong_FromLongLong', PTR, result)}")
    b.close()
    return jit.load(module).function


class Job:
    def __init__(self, count, quorum=0):
        self.words = np.zeros(2 + 4 * count, np.int64)
        self.words[1] = quorum
        self.rows = self.words[2:].view(ROW)

    def run(self):
        result = region()(self.words.ctypes.data, len(self.rows))
        assert result == np.bitwise_or.reduce(self.rows["result"])
        assert (self.rows["runs"] == 1).all()
        return self

    @property
    def threads(self):
        return set(self.rows["thread"].tolist())


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@contextlib.contextmanager
def pool_held_by_another_thread(threads):
    job = Job(threads, quorum=threads + 1)
    with ThreadPoolExecutor(1) as executor:
        running = executor.submit(job.run)
        try:
            eventually(lambda: job.words[0] == threads)
            yield
        finally:
            job.words[1] = 0
        assert len(running.result().threads) == threads


def status(thread):
    lines = Path(f"/proc/self/task/{thread}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def workers():
    found = []
    for thread in map(int, os.listdir("/proc/self/task")):
        with contextlib.suppress(OSError):
            if Path(f"/proc/self/task/{thread}/comm").read_text() == "cellgraph-pool\n":
                found.append(thread)
    return found


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    monkeypatch.delenv("CELLGRAPH_THREADS", raising=False)
    region()
    yield
    pool.set_threads(1)
    Job(1).run()
    pool.set_threads(None)
    if sys.platform == "linux":
        eventually(lambda: not workers())


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_every_index_runs_once_and_the_results_are_ored(threads):
    pool.set_threads(threads)
    for count in [0, 1, 2, 3, 5, 63, 20_000, *range(40)] * 5:
        job = Job(count)
        job.rows["result"][-63:] = 1 << np.arange(min(count, 63))
        assert len(job.run().threads) <= threads


def test_all_threads_take_part_whether_new_spinning_or_asleep():
    for threads in (5, 2, 3):
        pool.set_threads(threads)
        for pause in (0, 0, 0.02):
            time.sleep(pause)
            job = Job(threads, quorum=threads)
            job.rows["result"] = 1 << np.arange(threads)
            assert len(job.run().threads) == threads
            assert threading.get_ident() in job.threads


def test_one_thread_releases_the_gil_too():
    pool.set_threads(1)
    with pool_held_by_another_thread(1):
        pass


def test_a_second_caller_works_alone():
    pool.set_threads(3)
    with pool_held_by_another_thread(3):
        assert Job(1000).run().threads == {threading.get_ident()}


def test_concurrent_callers_and_changing_settings():
    def call(seed):
        for n in range(200):
            if n % 20 == 0:
                pool.set_threads(1 + (seed + n // 20) % 5)
            job = Job(n)
            job.rows["result"][-1:] = 1 << seed
            job.run()

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(call, range(4)))


@forks
@pytest.mark.parametrize("in_mid_job", [False, True])
def test_a_forked_child_gets_its_own_workers(in_mid_job):
    pool.set_threads(3)
    Job(3, quorum=3).run()
    with pool_held_by_another_thread(3) if in_mid_job else contextlib.nullcontext():
        if (child := os.fork()) == 0:
            try:
                os._exit(len(Job(3, quorum=3).run().threads))
            finally:
                os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    assert len(Job(3, quorum=3).run().threads) == 3


@on_linux
def test_workers_start_only_as_they_are_needed():
    listed = threading.enumerate()
    for threads, count, expected in [
        (1, 100, 0),
        (5, 1, 0),
        (5, 3, 2),
        (5, 100, 4),
        (2, 100, 1),
        (1, 100, 0),
    ]:
        pool.set_threads(threads)
        Job(count).run()
        eventually(lambda expected=expected: len(workers()) == expected)
    assert threading.enumerate() == listed


@on_linux
def test_idle_workers_sleep_with_signals_blocked():
    def activity():
        return [
            (now["State"][0], now.get("voluntary_ctxt_switches"), now.get("nonvoluntary_ctxt_switches"))
            for now in map(status, workers())
        ]

    def is_still():
        before = activity()
        time.sleep(0.1)
        return before == activity() and [state for state, *_ in before] == ["S", "S"]

    pool.set_threads(3)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    Job(3, quorum=3).run()
    eventually(is_still)
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == mask
    for worker in workers():
        blocked = int(status(worker)["SigBlk"], 16)
        assert all(blocked >> number - 1 & 1 for number in (signal.SIGINT, signal.SIGALRM, signal.SIGCHLD))


@on_linux
def test_affinity_counts_from_the_next_cell():
    session, cpus = Session({}), os.sched_getaffinity(0)
    session.begin_cell()
    assert pool.threads() == len(cpus)
    pool.set_threads(3)
    Job(3).run()
    try:
        os.sched_setaffinity(0, {min(cpus)})
        session.begin_cell()
        Job(3, quorum=3).run()
        eventually(lambda: len(workers()) == 2)
        assert [os.sched_getaffinity(worker) for worker in workers()] == [{min(cpus)}] * 2
        pool.set_threads(None)
        assert pool.threads() == 1
    finally:
        os.sched_setaffinity(0, cpus)


def test_a_caller_that_rounds_otherwise_works_alone():
    upward, libc = 0x800 if platform.machine() == "x86_64" else 0x400000, ctypes.CDLL(None)
    pool.set_threads(3)
    Job(3, quorum=3).run()
    assert libc.fesetround(upward) == 0
    try:
        job = Job(100_000).run()
    finally:
        libc.fesetround(0)
    assert (job.rows["rounding"] == upward).all()
    assert not Job(3, quorum=3).run().rows["rounding"].any()


@pytest.mark.parametrize("text", ["0", "-2", "2.5", "many", "100000"])
def test_a_bad_count_in_the_environment_gives_the_default(text, monkeypatch):
    pool.set_threads(None)
    default = pool.threads()
    monkeypatch.setenv("CELLGRAPH_THREADS", text)
    with pytest.raises(ValueError, match="from 1 to 1024"):
        pool.threads_from_environment()
    pool.refresh()
    assert pool.threads() == default


def test_the_environment_is_honoured_and_exit_does_not_wait_for_a_job():
    script = (
        f"import runpy, threading; Job = runpy.run_path({__file__!r})['Job']\n"
        "print(len(Job(6, quorum=6).run().threads))\n"
        "def forever():\n"
        "    while True: Job(100_000).run()\n"
        "threading.Thread(target=forever, daemon=True).start()\n"
        "Job(100_000).run()"
    )
    environment = os.environ | {"CELLGRAPH_THREADS": "6"}
    ran = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, timeout=60)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, b"6\n", b"")
