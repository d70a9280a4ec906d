"""Real kernels, shared between tests because each takes a second or two to start."""

import ast
import contextlib
import json
import os
import re
import sys
import textwrap
from dataclasses import dataclass, field

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from cellgraph.kernel.kernelspec import kernel_dict

STOCK = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
#: Only so that a hang fails instead of blocking the suite.
PATIENCE = 60


@dataclass
class Outputs:
    reply: dict = field(default_factory=dict)
    stdout: str = ""
    stderr: str = ""
    result: str | None = None
    displays: list = field(default_factory=list)
    tracebacks: list = field(default_factory=list)
    #: How often native code was entered.
    native: int = 0

    @property
    def shown(self):
        """The plain text of its displays."""
        return "".join(display["text/plain"] for display in self.displays)

    def add(self, message):
        kind, content = message["msg_type"], message["content"]
        if kind == "stream":
            setattr(self, content["name"], getattr(self, content["name"]) + COLOUR.sub("", content["text"]))
        elif kind == "execute_result":
            self.result = content["data"]["text/plain"]
        elif kind == "display_data":
            self.displays.append(content["data"])
        elif kind == "error":
            self.tracebacks.append(COLOUR.sub("", "\n".join(content["traceback"])))


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, source, *, ok=True, answers=(), watch=None, **options):
        """`answers` are typed at prompts. `watch` sees each message as it comes."""
        outputs, answers, before = Outputs(), iter(answers), self.counter("native_entries")

        def receive(message):
            outputs.add(message)
            if watch:
                watch(message)

        outputs.reply = self.client.execute_interactive(
            textwrap.dedent(source).strip("\n"),
            output_hook=receive,
            stdin_hook=lambda _: self.client.input(next(answers)),
            stop_on_error=False,
            timeout=PATIENCE,
            **options,
        )["content"]
        assert (outputs.reply["status"] == "ok") == ok, outputs
        outputs.native = self.counter("native_entries") - before
        return outputs

    def evaluate(self, expression):
        """The value of a literal-valued expression. This is not a cell."""
        reply = self.client.execute_interactive(
            "", silent=True, user_expressions={"it": f"repr({expression})"}, timeout=PATIENCE
        )
        result = reply["content"]["user_expressions"]["it"]
        assert result["status"] == "ok", result
        return ast.literal_eval(ast.literal_eval(result["data"]["text/plain"]))

    def counter(self, name):
        return self.evaluate(f"__import__('cellgraph').counters()[{name!r}]")

    def report(self):
        return self.evaluate("__import__('cellgraph').report()")


@contextlib.contextmanager
def started(folder, stock=False, mode="eager"):
    spec = folder / "kernels" / "subject"
    spec.mkdir(parents=True)
    argv = STOCK if stock else kernel_dict()["argv"]
    (spec / "kernel.json").write_text(json.dumps(kernel_dict() | {"argv": argv}))
    specs = KernelSpecManager(kernel_dirs=[str(spec.parent)])
    manager = KernelManager(kernel_name="subject", kernel_spec_manager=specs)
    env = {**os.environ, "IPYTHONDIR": str(folder / "ipython"), "CELLGRAPH_MODE": mode}
    # Under pytest, ipykernel leaves out some of its set-up; and a backend would displace inline plots.
    for name in ("PYTEST_CURRENT_TEST", "MPLBACKEND"):
        env.pop(name, None)
    manager.start_kernel(cwd=folder, env=env)
    client = manager.blocking_client()
    client.start_channels()
    try:
        client.wait_for_ready(timeout=PATIENCE)
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture(scope="session")
def shared_kernel(tmp_path_factory):
    with started(tmp_path_factory.mktemp("ours")) as kernel:
        yield kernel


@pytest.fixture(scope="session")
def stock(tmp_path_factory):
    with started(tmp_path_factory.mktemp("stock"), stock=True) as kernel:
        yield kernel


@pytest.fixture
def kernel(shared_kernel):
    """Ours, in `eager` mode, so that what runs natively does not depend on timing."""
    yield shared_kernel
    shared_kernel.run("%config CellGraph.mode = 'eager'")
    assert shared_kernel.counter("compiler_errors") == 0


@pytest.fixture
def start(tmp_path):
    """Starts a kernel of the test's own."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(started(tmp_path, **options))
