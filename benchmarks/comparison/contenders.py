"""One program in a process of its own. Needs Linux, for /proc."""

import json
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from probes import fresh_kernel

from cellgraph.kernel.verify.runner import OURS, STOCK
from comparison.answers import Answer, keeping_hashed
from comparison.programs import PYPY, Program

PYPY_COMMAND = "pypy3"
_IDLE_LOOKS, _LOOK_SECONDS, _MOST_LOOKS = 4, 0.002, 10_000
#: Jupyter picks free ports before a kernel binds them, so two kernels that start at once can collide.
_CHOOSING_PORTS = threading.Lock()


class PypyProbe:
    """As much of `probes.Probe` as a contender needs."""

    def __init__(self, cleanup: ExitStack) -> None:
        command = [PYPY_COMMAND, "-I", str(Path(__file__).with_name("pypy_kernel.py"))]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        cleanup.enter_context(self._process)

    def time(self, source: str) -> tuple[float, list[str]]:
        print(json.dumps(source), file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            raise RuntimeError(f"PyPy failed on\n{source}")
        return json.loads(reply)

    def run(self, source: str) -> list[str]:
        return self.time(source)[1]


class Contender:
    def __init__(self, name: str, program: Program) -> None:
        self.name, self.program = name, program
        self.seconds: list[float] = []
        self.outputs: list[list[str]] = []
        self._cleanup = ExitStack()

    def start(self) -> None:
        if self.name == PYPY:
            self._probe = PypyProbe(self._cleanup)
        else:
            with _CHOOSING_PORTS:
                self._probe = self._cleanup.enter_context(fresh_kernel(OURS if self.name == OURS else STOCK))
        for source in self.program.setup:
            self._probe.run(source)
        self._proc = Path("/proc", self._probe.run("print(__import__('os').getpid())")[0].split()[-1])
        self._wait_until_idle()

    def stop(self) -> None:
        self._cleanup.close()

    def take_turn(self) -> None:
        seconds, lines = self._probe.time(self._checkable(self.program.timed))
        self.seconds.append(seconds)
        self.outputs.append(lines)
        self._wait_until_idle()

    def peak_megabytes(self) -> float:
        return int((self._proc / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def answer(self, edit: tuple[str, str] | None = None) -> Answer:
        """What the last turn gave, or else what the timed cell gives after an edit."""
        timed = self._checkable(self.program.timed)
        lines = list(self._probe.run(timed.replace(*edit)) if edit else self.outputs[-1])
        after = [self._checkable(source) for source in self.program.after]
        for source in after:
            lines += self._probe.run(source)
        if not any("_hashed" in source for source in (timed, *after)):
            return Answer(lines, None)
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            self._probe.run(f"__import__('numpy').save({file.name!r}, _hashed)")
            return Answer(lines, np.load(file.name))

    def _checkable(self, source: str) -> str:
        """cellgraph gets no tolerance, so it runs the very text of the workload."""
        return source if self.name == OURS else keeping_hashed(source)

    def _wait_until_idle(self) -> None:
        """A thread that still compiles, or spins in a pool, would slow the next contender."""
        idle = 0
        for _ in range(_MOST_LOOKS):
            idle = 0 if self._is_busy() else idle + 1
            if idle == _IDLE_LOOKS:
                return
            time.sleep(_LOOK_SECONDS)

    def _is_busy(self) -> bool:
        try:
            return any(") R " in (thread / "stat").read_text() for thread in (self._proc / "task").iterdir())
        except OSError:  # A thread has just ended.
            return True
