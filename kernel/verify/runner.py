"""Start a kernel in this interpreter and run cells on it."""

import ast
import json
import os
import queue
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import KernelManager

from cellgraph.kernel.kernelspec import KERNEL_NAME, kernel_dict
from cellgraph.kernel.verify.errors import CannotVerify
from cellgraph.kernel.verify.outputs import Outputs

STOCK = "stock"
OURS = KERNEL_NAME
_START_SECONDS = 120
_POLL_SECONDS = 0.2
_SEEDING = Path(__file__).with_name("seeding.py")
_NO_ANSWER = {"status": "error", "evalue": "the kernel did not answer"}


@dataclass(frozen=True)
class CellRun:
    lines: list[str]
    seconds: float
    error_name: str | None = None
    halt: str | None = None  # Why the kernel never finished the cell.


class _OwnSpecs(KernelSpecManager):
    """An installed spec may be missing, or belong to another environment with other versions."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        if kernel_name == OURS:
            return KernelSpec(**kernel_dict())
        return KernelSpec(
            argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
            env={"CELLGRAPH_MODE": "off"},  # In case the notebook or a profile loads the extension.
        )


class RunningKernel:
    def __init__(self, manager: KernelManager, client: BlockingKernelClient) -> None:
        self._manager = manager
        self._client = client
        self.busy = False

    def run(self, source: str, timeout: float) -> CellRun:
        outputs = Outputs()
        self.busy = True
        start = time.perf_counter()
        request = self._client.execute(source, allow_stdin=False, stop_on_error=False)
        halt = self._collect(request, outputs, timeout)
        seconds = time.perf_counter() - start
        self.busy = halt is not None
        return CellRun(outputs.lines(), seconds, outputs.error_name, halt)

    def seed(self, seed: int) -> None:
        program = f"{_SEEDING.read_text(encoding='utf-8')}\nseed_everything({seed})"
        result = self._evaluate(f"exec({program!r}, {{}})")
        if result["status"] != "ok":
            raise CannotVerify(f"cannot seed the random numbers: {result['evalue']}")

    def report(self) -> dict[str, Any] | None:
        """`cellgraph.report()`, unless the notebook has left the kernel unable to give it."""
        result = self._evaluate("__import__('json').dumps(__import__('cellgraph').report())")
        try:
            return json.loads(ast.literal_eval(result["data"]["text/plain"]))
        except (KeyError, SyntaxError, ValueError):  # A notebook can change how strings are shown.
            return None

    def _evaluate(self, expression: str) -> dict[str, Any]:
        """Evaluate outside any cell, which leaves the prompt number and the history alone."""
        request = self._client.execute("", silent=True, user_expressions={"it": expression})
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and self._manager.is_alive():
            with suppress(queue.Empty):
                reply = self._client.get_shell_msg(timeout=_POLL_SECONDS)
                if reply["parent_header"].get("msg_id") == request:
                    return reply["content"].get("user_expressions", {}).get("it", _NO_ANSWER)
        return _NO_ANSWER

    def _collect(self, request: str, outputs: Outputs, timeout: float) -> str | None:
        """Gather the request's output until the kernel is idle, or else say what stopped it."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            try:
                message = self._client.get_iopub_msg(timeout=_POLL_SECONDS)
            except queue.Empty:
                if self._manager.is_alive():
                    continue
                return "died"
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["msg_type"] == "status" and message["content"]["execution_state"] == "idle":
                return None
            outputs.add(message["msg_type"], message["content"])
        return f"did not finish within {timeout:g} s (see --timeout)"


@contextmanager
def start_kernel(name: str, folder: Path) -> Iterator[RunningKernel]:
    """Start `STOCK` or `OURS` in `folder`, and end it on leaving."""
    # One hash seed gives sets of strings the same order in both kernels.
    env = dict(os.environ)
    if not env.get("PYTHONHASHSEED", "").isdigit():
        env["PYTHONHASHSEED"] = "0"
    manager = KernelManager(kernel_name=name, kernel_spec_manager=_OwnSpecs())
    with ExitStack() as cleanup:
        log = cleanup.enter_context(tempfile.TemporaryFile("a+", errors="replace"))
        # With an empty cache the times include compiling, and so are the same from run to run.
        env["CELLGRAPH_CACHE_DIR"] = cleanup.enter_context(tempfile.TemporaryDirectory())
        manager.start_kernel(
            cwd=str(folder),
            env=env,
            stdout=log,
            stderr=log,
            extra_arguments=["--HistoryManager.hist_file=:memory:"],
        )
        client = manager.blocking_client()
        kernel = RunningKernel(manager, client)
        # An orderly exit flushes the files that the notebook left open.
        cleanup.callback(lambda: manager.shutdown_kernel(now=kernel.busy))
        client.start_channels(hb=False)
        cleanup.callback(client.stop_channels)
        try:
            client.wait_for_ready(timeout=_START_SECONDS)
        except RuntimeError as error:
            log.seek(0)
            last_words = "".join(log.readlines()[-10:])
            raise CannotVerify(f"the {name} kernel did not start: {error}\n{last_words}".rstrip()) from error
        yield kernel
