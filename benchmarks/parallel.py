"""Times forked tasks against running them in turn, and sweeps on Dask and joblib with and without `jit`."""

import argparse
import hashlib
import math
import os
import time

import numpy as np

import cellgraph


def acceleration(angle, speed, time, drive):
    return -math.sin(angle) - 0.5 * speed + drive * math.cos(2 * time / 3)


def pendulum(drive, steps):
    """The mean speed of a driven pendulum."""
    angle, speed, total, dt = 0.2, 0.0, 0.0, 1e-3
    for step in range(steps):
        speed += dt * acceleration(angle, speed, step * dt, drive)
        angle += dt * speed
        total += speed
    return total / steps


def slope(y, rho):
    return np.array([10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]])


def lorenz(rho, steps):
    """The mean height of Lorenz's system, by the midpoint rule."""
    y, total, dt = np.ones(3), 0.0, 1e-3
    for _ in range(steps):
        y = y + dt * slope(y + dt / 2 * slope(y, rho), rho)
        total += y[2]
    return total / steps


def darts(seed, steps):
    rng, hits = np.random.default_rng(int(seed)), 0
    for _ in range(steps):
        hits += rng.random() ** 2 + rng.random() ** 2 < 1
    return hits / steps


def control(_, steps):
    """C code that releases the GIL. Its ratio is the most that the machine allows."""
    return hashlib.pbkdf2_hmac("sha256", b"", b"", steps)


def timed(run):
    started = time.perf_counter()
    return run(), time.perf_counter() - started


def forks(runs):
    print("| task | two in turn | two forked | ratio |\n|---|--:|--:|--:|")
    tasks = (
        (pendulum, 1.2, 16_000_000),
        (lorenz, 28.0, 24_000_000),
        (darts, 1, 24_000_000),
        (control, 0, 1_600_000),
    )
    for task, value, steps in tasks:
        ways = (
            lambda: [cellgraph.jit(task)(value, steps) for _ in range(2)],  # noqa: B023
            lambda: list(map(cellgraph.wait, [cellgraph.fork(task, value, steps) for _ in range(2)])),  # noqa: B023
        )
        rounds = [[timed(way) for way in ways] for _ in range(1 + runs)][1:]
        assert all(first[0] == second[0] for first, second in rounds)
        in_turn, forked = (min(pair[n][1] for pair in rounds) for n in range(2))
        print(f"| {task.__name__} | {in_turn:.2f} s | {forked:.2f} s | {in_turn / forked:.2f}x |", flush=True)


def compare(name, sweep):
    """The workers have imported NumPy but not cellgraph, so the first sweep pays for that and for LLVM."""
    sweep(lambda *_, **__: float(np.sin(1.0)))
    (expected, plain), (first, cold), (second, warm) = (
        timed(lambda: sweep(task))  # noqa: B023
        for task in (lorenz, cellgraph.jit(lorenz), cellgraph.jit(lorenz))
    )
    assert expected == first == second
    print(f"| {name} | {plain:.1f} s | {plain / cold:.1f}x | {plain / warm:.1f}x |", flush=True)


def sweeps(library, steps):
    values = np.linspace(20, 40, 32).tolist()
    print("| library | plain functions | `jit`, first sweep | `jit`, next sweep |\n|---|--:|--:|--:|")
    if library == "joblib":
        import joblib

        with joblib.Parallel(2) as parallel:
            compare("joblib", lambda task: parallel(joblib.delayed(task)(value, steps) for value in values))
        return
    from distributed import Client, LocalCluster

    with (
        LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        compare("Dask", lambda task: client.gather(client.map(task, values, steps=steps, pure=False)))


if __name__ == "__main__":
    os.environ["CELLGRAPH_CACHE_DIR"] = os.devnull  # Every first run must compile.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["fork", "dask", "joblib"])
    parser.add_argument("--runs", type=int, default=5, help="for fork: the best of this many counts")
    parser.add_argument("--steps", type=int, default=200_000, help="for a sweep: the steps of each task")
    options = parser.parse_args()
    if options.what == "fork":
        forks(options.runs)
    else:
        sweeps(options.what, options.steps)
