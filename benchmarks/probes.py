"""What the benchmarks share: reading a workload, and measuring inside a kernel."""

import ast
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jupyter_client.manager import start_new_kernel

from cellgraph.kernel.verify.runner import RunningKernel, start_kernel

WORKLOADS = Path(__file__).parent / "workloads"
TIMEOUT = 600

_STOPWATCH = """
import time as _time
_starts, _spans = [_time.perf_counter()], []  # A stack, since a cell may run cells.
get_ipython().events.register("pre_run_cell", lambda _: _starts.append(_time.perf_counter()))
get_ipython().events.register("post_run_cell", lambda _: _spans.append(_time.perf_counter() - _starts.pop()))
"""


def cells(text: str) -> list[tuple[str, bool]]:
    """Each cell's source, and whether it is the timed one."""
    _, *parts = re.split(r"^# %%(.*)\n", text, flags=re.M)
    return [(source, "timed" in marker) for marker, source in zip(parts[::2], parts[1::2], strict=True)]


class Probe:
    def __init__(self, kernel: RunningKernel) -> None:
        self._kernel = kernel
        self.run(_STOPWATCH)

    def run(self, source: str) -> list[str]:
        ran = self._kernel.run(source, TIMEOUT)
        if ran.error_name or ran.halt:
            raise RuntimeError("\n".join([source, *ran.lines, ran.halt or ""]))
        return ran.lines

    def evaluate(self, expression: str) -> Any:
        return ast.literal_eval(self.run(f"print(repr({expression}))")[-1].removeprefix("stdout: "))

    def time(self, source: str) -> tuple[float, list[str]]:
        """A cell's seconds and output. Parsing and compiling count; the messages to and fro do not."""
        lines = self.run(source)
        return self.evaluate("_spans[-1]"), lines


@contextmanager
def fresh_kernel(name: str) -> Iterator[Probe]:
    with tempfile.TemporaryDirectory() as folder, start_kernel(name, Path(folder)) as kernel:
        yield Probe(kernel)


@contextmanager
def bare_kernel(name: str) -> Iterator[tuple[Any, Any]]:
    """Jupyter's own manager and client, for timing what happens between messages."""
    manager, client = start_new_kernel(kernel_name=name)
    try:
        yield manager, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def next_message(client: Any, kind: str) -> dict[str, Any]:
    while (message := client.get_iopub_msg(timeout=30))["msg_type"] != kind:
        pass
    return message
