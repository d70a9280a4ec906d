"""Times start-up and interrupts, and weighs the idle kernel, on the stock kernel and on cellgraph."""

import statistics
import time

import psutil
from probes import bare_kernel, next_message

ROUNDS = 15
SPIN = "x = 0.3\nfor i in range(10**12):\n    x = 3.9 * x * (1 - x)"


def measure(kernel: str) -> tuple[float, float, float]:
    started = time.perf_counter()
    with bare_kernel(kernel) as (manager, client):
        ready = time.perf_counter() - started
        client.execute_interactive("def f(n):\n    return sum(i for i in range(n))\n_ = f(100)")
        megabytes = psutil.Process(manager.provisioner.pid).memory_info().rss / 1e6
        client.execute(SPIN)
        time.sleep(1)
        started = time.perf_counter()
        manager.interrupt_kernel()
        next_message(client, "error")
        return ready * 1e3, megabytes, (time.perf_counter() - started) * 1e3


def main() -> None:
    rounds = [(measure("python3"), measure("cellgraph")) for _ in range(ROUNDS)]
    print("| median | stock | cellgraph |\n|---|--:|--:|")
    for column, name in enumerate(("ready, ms", "memory before compiling, MB", "interrupt to traceback, ms")):
        stock, ours = (statistics.median(pair[side][column] for pair in rounds) for side in (0, 1))
        print(f"| {name} | {stock:.0f} | {ours:.0f} |")


if __name__ == "__main__":
    main()
