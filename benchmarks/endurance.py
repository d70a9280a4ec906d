"""A day's use of one kernel, in minutes: interrupts at random moments, and endless redefinition."""

import argparse
import os
import random
import statistics
import sys
import time

import psutil
from probes import bare_kernel, next_message

SETUP = """
import cellgraph, random, time, numpy as np
def stopped(shell, kind, error, traceback, tb_offset=None):
    global stopped_at
    stopped_at = time.monotonic()
    shell.showtraceback()
get_ipython().set_custom_exc((KeyboardInterrupt,), stopped)
from scipy.integrate import quad
class Ball:
    def __init__(self, x): self.x = x
    def move(self, dt): self.x = (self.x + dt) % 7
def total(n):
    s = 0
    for i in range(n): s += i * i % 7
    return s
"""
#: Each gets a new constant every time, so that it is compiled again and an interrupt can land in that.
ENDLESS = [
    "x = 0.3\nwhile True:\n    x = 3.9 * x * (1 - x) + {n} * 0.0",
    "def f(a):\n    for _ in range(10**9):\n        a[1:-1] = (a[:-2] + a[2:]) / {n}\nf(np.ones(300_000))",
    "def fib(k):\n    return k + {n} if k < 2 else fib(k - 1) + fib(k - 2)\nfib(80)",
    "seen = {{}}\nfor i in range(10**12):\n    seen[i % {n}] = seen.get(i % 9, 0) + random.random()",
    "balls = [Ball(0.5) for _ in range({n})]\nwhile True:\n    for ball in balls: ball.move(0.1)",
    "def g():\n    while True: yield {n}\nsum(x % 3 for x in g())",
    "v = np.ones(3)\nfor i in range(10**12):\n    v = np.cross(v, v + {n}) / 9 + np.sin(v)",
    "def h(x):\n    return sum(x**k / {n} for k in range(9))\nwhile True: quad(h, 0, 1)",
]
CALLER = "def run(n):\n    s = 0.0\n    for i in range(n): s += helper(i)\n    return s"


def shown(client, source):
    texts = []
    reply = client.execute_interactive(
        source, output_hook=lambda message: texts.append(message["content"].get("text", "")), timeout=120
    )
    assert reply["content"]["status"] == "ok", reply["content"]
    return "".join(texts).strip()


def interrupts(manager, client, count):
    chance, waits, shown_after = random.Random(1), [], []
    for n in range(count):
        request = client.execute(chance.choice(ENDLESS).format(n=n + 2), stop_on_error=False)
        next_message(client, "execute_input")
        # Most fall while the loop is being watched, profiled, drafted or polished.
        time.sleep(0.02 + chance.expovariate(1 / 0.12))
        sent = time.monotonic()
        manager.interrupt_kernel()
        message = next_message(client, "error")
        shown_after.append((time.monotonic() - sent) * 1e3)
        assert message["parent_header"]["msg_id"] == request
        assert message["content"]["ename"] == "KeyboardInterrupt", message["content"]
        client.get_shell_msg(timeout=30)
        assert shown(client, "print(total(700_000))") == "1400000"
        waits.append((float(shown(client, "print(stopped_at)")) - sent) * 1e3)
    prompt = sum(wait <= 100 for wait in waits)
    print(f"{count} interrupts each stopped the cell, {prompt} within 100 ms", end="; ")
    print(f"median {statistics.median(waits):.0f} ms, longest {max(waits):.0f} ms", end="; ")
    print(f"IPython showed the traceback after a median of {statistics.median(shown_after):.0f} ms")
    return prompt >= 0.99 * count


def redefinitions(manager, client, count):
    kernel, seconds, megabytes = psutil.Process(manager.provisioner.pid), [], []
    compiled = "cellgraph.counters()['regions_compiled']"
    shown(client, CALLER)
    for n in range(count):
        started = time.perf_counter()
        shown(client, f"def helper(i):\n    return i % 2 * {n}\nbefore = {compiled}")
        assert shown(client, f"print(run(4_000_000), {compiled} > before)") == f"{2e6 * n} True"
        seconds.append(time.perf_counter() - started)
        megabytes.append(kernel.memory_info().rss / 1e6)
    early, late = (statistics.median(part) * 1e3 for part in (seconds[50:150], seconds[-100:]))
    print(f"round 100: {megabytes[99]:.0f} MB, {early:.1f} ms", end="; ")
    print(f"round {count}: {megabytes[-1]:.0f} MB, {late:.1f} ms")
    return megabytes[-1] - megabytes[99] <= 30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interrupts", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=2000)
    arguments, held = parser.parse_args(), True
    if 0 < arguments.rounds < 100:
        parser.error("--rounds must be 0 or at least 100, since growth is measured from round 100")
    for trial, count in ((interrupts, arguments.interrupts), (redefinitions, arguments.rounds)):
        if count:
            with bare_kernel("cellgraph") as (manager, client):
                shown(client, SETUP)
                held &= trial(manager, client, count)
                held &= shown(client, "print(cellgraph.counters()['compiler_errors'])") == "0"
    return 0 if held else 1


if __name__ == "__main__":
    os.environ["CELLGRAPH_CACHE_DIR"] = os.devnull  # Every first run must compile.
    sys.exit(main())
