"""Start a kernel in this interpreter and run cells on it."""

import os
import queue
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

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
