import itertools
import re

import pytest

HELPER = "def inverse(x):\n    gap = x - 70\n    return 1 / gap"
CALLER = """\
def sweep(n):
    total = 0.0
    for step in range(n):
        total += inverse(step)
    return total"""


def test_post_mortem_in_an_inlined_helper(kernel):
    kernel.run(HELPER)
    kernel.run(CALLER)
    assert kernel.run("sweep(100)", ok=False).native
    (spot,) = (spot for spot in kernel.report()["spots"] if spot["name"] == "sweep")
    assert [function["name"] for function in spot["regions"][0]["inlined"]] == ["inverse"]
    commands = ["p ('inner', x, gap)", "up", "p ('outer', n, step, total)", "quit"]
    printed = kernel.run("%debug", answers=commands).stdout
    total = 0.0
    for step in range(70):
        total += 1 / (step - 70)
    assert "('inner', 70, 0)" in printed
    assert f"('outer', 100, 70, {total})" in printed


FAILING_LOOPS = {
    "flat": "for i in range(9):\n    j = i\n    1 / (5 - i)",
    "nested": "for i in range(9):\n    j = 0\n    while j < 40:\n        j += 1\n        1 / (38 - j - i)",
    "in_with": "for i in range(9):\n  with memoryview(bytes()):\n    for j in range(9):\n      1 / (8 - i)",
    "in_try": "try:\n    for i in range(9):\n        1 / (5 - i)\nexcept KeyError:\n    pass",
    "in_handler": "try:\n    {}[0]\nexcept KeyError:\n    for i in range(9):\n        1 / (5 - i)",
    "in_function": "def f():\n  for i in range(9):\n    for j in range(40):\n      1 / (30 - j)\nf()",
}


@pytest.mark.parametrize("mode", ["auto", "eager"])
@pytest.mark.parametrize("name", FAILING_LOOPS)
def test_a_traceback_points_at_the_line_that_failed_in_a_loop(kernel, stock, mode, name):
    def lines(kernel):
        tracebacks = kernel.run(FAILING_LOOPS[name], ok=False).tracebacks
        return re.findall(r"^Cell In\[\d+\], (line \d+)|^-+> (.*)", tracebacks[0], re.MULTILINE)

    kernel.run(f"%config CellGraph.mode = {mode!r}")
    assert lines(kernel) == lines(stock) != []


def test_a_syntax_error_under_time_has_only_the_frames_of_stock(kernel, stock):
    def frames(kernel):
        (traceback,) = kernel.run("%time return 1", ok=False).tracebacks
        return re.findall(r"^ *File (\S+)", traceback, re.MULTILINE)

    assert frames(kernel) == frames(stock) != []


def test_the_debugger_hits_a_breakpoint_in_a_loop_that_had_been_native(start):
    kernel, numbers = start(), itertools.count(1)
    client = kernel.client

    def ask(command, **arguments):
        request = {"type": "request", "seq": next(numbers), "command": command, "arguments": arguments}
        client.control_channel.send(client.session.msg("debug_request", request))
        reply = client.control_channel.get_msg(timeout=120)["content"]
        assert reply["success"], reply
        return reply.get("body")

    kernel.run(HELPER)
    kernel.run(CALLER)
    assert kernel.run("sweep(60)").native

    ask("initialize", clientID="test", adapterID="python", pathFormat="path", linesStartAt1=True)
    ask("attach")
    path = ask("dumpCell", code=HELPER)["sourcePath"]
    ask("setBreakpoints", source={"path": path}, breakpoints=[{"line": 3, "condition": "x == 50"}])
    ask("configurationDone")
    entries = kernel.counter("native_entries")
    client.execute("total = sweep(60)")
    while (event := client.get_iopub_msg(timeout=120)["content"]).get("event") != "stopped":
        pass
    thread = event["body"]["threadId"]
    stack = ask("stackTrace", threadId=thread)["stackFrames"]
    seen = ask("evaluate", expression="gap", frameId=stack[0]["id"])["result"]
    ask("continue", threadId=thread)

    assert [(frame["name"], frame["line"]) for frame in stack[:2]] == [("inverse", 3), ("sweep", 4)]
    assert seen == "-20"
    assert kernel.counter("native_entries") == entries
    assert kernel.evaluate("total < 0")
