"""Subshells run cells at once, on threads that share the namespace and the session."""

import pytest

#: Only so that a hang fails instead of blocking the suite.
PATIENCE = 60
HELPERS = """
import threading
import numpy as np

def term(k, scale):
    return scale / (1 + k % 17)

def total(scale, count=300_000):
    result = 0
    for k in range(count):
        result += term(k, scale)
    return result

flag, entered, results = np.zeros(1), threading.Event(), {}
"""


class Subshells:
    def __init__(self, kernel):
        self._client, self._pending = kernel.client, set()

    def create(self):
        self._client.control_channel.send(self._client.session.msg("create_subshell_request", {}))
        return self._client.get_control_msg(timeout=PATIENCE)["content"]["subshell_id"]

    def start(self, source, subshell=None):
        request = self._client.session.msg("execute_request", {"code": source, "silent": False})
        request["header"]["subshell_id"] = subshell
        self._client.shell_channel.send(request)
        self._pending.add(request["header"]["msg_id"])

    def finish(self):
        while self._pending:
            reply = self._client.get_shell_msg(timeout=PATIENCE)
            assert reply["content"]["status"] == "ok", reply["content"]
            self._pending.discard(reply["parent_header"]["msg_id"])


@pytest.fixture(params=["eager", "auto"])
def own_kernel(request, start):
    kernel = start(mode=request.param)
    kernel.run(HELPERS)
    yield kernel
    assert kernel.counter("compiler_errors") == 0
    assert kernel.counter("native_entries") > 0


def test_cells_that_overlap_get_their_own_results_and_see_each_other(own_kernel, stock):
    subshells, scales = Subshells(own_kernel), ["1.5", "2", "np.float32(3)"]
    shells = [None, subshells.create(), subshells.create()]
    for number, (subshell, scale) in enumerate(zip(shells, scales, strict=True)):
        subshells.start(f"results[{number}] = [total({scale}) for _ in range(4)]", subshell)
    subshells.finish()
    stock.run(HELPERS)
    expected = stock.evaluate(f"[repr([total(scale)] * 4) for scale in ({', '.join(scales)})]")
    assert own_kernel.evaluate("[repr(results[number]) for number in range(3)]") == expected

    # The first cell ends only if its native loop sees the other's store, and then the new helper.
    spinning = "entered.set()\nwhile not flag[0] or term(1, 1.0) > 0:\n    pass"
    subshells.start(spinning, shells[1])
    subshells.start("entered.wait()\ntotal(0.5, 3_000_000)\nflag[0] = 1\ndef term(k, scale): return -1.0")
    subshells.finish()
