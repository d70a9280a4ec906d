"""Times the gradients of five models against their forward runs, autograd and JAX.

Each figure comes from a process of its own, so a first call pays for all but importing its library.
It needs the `bench` extra.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
import tracemalloc

import numpy as np
from models import MODELS

#: autograd is slow, so it is timed on this many at most and scaled.
AUTOGRAD_STEPS = 500
#: A warm time is the best in this many rounds of this length.
ROUNDS, ROUND_SECONDS = 4, 0.3
#: In a cell, a round also has a multiple of this many calls, so that compiling cannot use it all up.
CALLS = 40


def timed(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def best(call):
    times = []
    while len(times) < 2 or sum(times) < ROUNDS * ROUND_SECONDS:
        times.append(timed(call))
    return min(times)


def wait_until_idle():
    """Between cells the kernel finishes its imports and polishes its code."""
    used = -1.0
    while time.process_time() - used > 0.005:
        used = time.process_time()
        time.sleep(0.1)


def namespace_for(model, steps):
    namespace = {"__name__": "__main__", "np": np, "rng": np.random.default_rng(0), "steps": steps}
    exec(model.setup, namespace)
    return namespace


def shell_with(model, steps):
    """IPython with cellgraph loaded. Gives its globals, and a function that runs a cell."""
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.push(namespace_for(model, steps))

    def run(cell):
        # Without a history a cell keeps its file name, and so its native code, as it does in Jupyter.
        shell.run_cell(cell, store_history=False).raise_error()

    for cell in ("%load_ext cellgraph", "import cellgraph", model.numpy):
        run(cell)
    return shell.user_ns, run


def in_cells(namespace, run, statement):
    """The best time of a statement in a cell's loop, which is how a fit would use it."""
    run("import time\ntimes = []")
    for _ in range(ROUNDS):
        run(f"""
began = time.perf_counter()
while time.perf_counter() - began < {ROUND_SECONDS} or len(times) % {CALLS}:
    started = time.perf_counter()
    {statement}
    times.append(time.perf_counter() - started)""")
        wait_until_idle()
    return min(namespace["times"])


def forward(model):
    return {"warm": in_cells(*shell_with(model, model.steps), "value = loss(p)")}


def ours(model):
    namespace, run = shell_with(model, model.steps)
    run("from cellgraph import grad")
    wait_until_idle()
    first = timed(lambda: run("gradient = grad(loss)\ng = gradient(p)"))
    return {"first": first, "warm": in_cells(namespace, run, "g = gradient(p)"), "norm": norm(namespace["g"])}


def norm(gradient):
    if isinstance(gradient, dict | list | tuple):
        return sum(map(norm, gradient.values() if isinstance(gradient, dict) else gradient))
    return float(np.abs(gradient).sum())


def by_autograd(model):
    import autograd.numpy

    namespace = namespace_for(model, steps := min(model.steps, AUTOGRAD_STEPS)) | {"np": autograd.numpy}
    exec(model.autograd, namespace)
    gradient = autograd.grad(namespace["loss"])
    return {"warm": best(lambda: gradient(namespace["p"])) * model.steps / steps}


def by_jax(model):
    import jax

    jax.config.update("jax_enable_x64", True)
    namespace = namespace_for(model, model.steps) | {"np": jax.numpy, "lax": jax.lax}
    exec(model.jax, namespace)
    p, gradient = jax.block_until_ready(jax.device_put(namespace["p"])), jax.jit(jax.grad(namespace["loss"]))

    def call():
        return jax.block_until_ready(gradient(p))

    return {"first": timed(call), "warm": best(call), "norm": norm(call())}


def by_tuned_jax(model):
    return by_jax(model._replace(jax=model.tuned_jax))


def memory(model):
    """What one call allocates at its peak. Some calls also compile, so the least of several counts."""
    _, run = shell_with(model, model.steps)
    run("gradient = cellgraph.grad(loss)\nfor _ in range(3): gradient(p)")
    peaks = []
    for _ in range(ROUNDS):
        wait_until_idle()
        tracemalloc.start()
        run("g = gradient(p)")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return min(peaks)


WAYS = {way.__name__: way for way in (forward, ours, by_autograd, by_jax, by_tuned_jax, memory)}


def measured(way, name, scale=1):
    command = [sys.executable, __file__, "--only", way.__name__, "--scale", str(scale), name]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def against(theirs, own, key):
    return f"{1e3 * theirs[key]:,.{key == 'warm':d}f} ms ({theirs[key] / own[key]:,.1f}x)"


def speed_table(names):
    row("model", "forward", "gradient", "autograd", "JAX", "first call", "JAX's first call")
    row("---", *["--:"] * 6)
    pairs = {"translated directly": [], "tuned": []}
    for name in names:
        plain, own, autograd, jax = (measured(way, name) for way in (forward, ours, by_autograd, by_jax))
        tuned = measured(by_tuned_jax, name) if MODELS[name].tuned_jax else jax
        for theirs, found in zip((jax, tuned), pairs.values(), strict=True):
            assert abs(own["norm"] - theirs["norm"]) < 1e-9 * own["norm"], (name, own, theirs)
            found.append((theirs, own))
        row(
            name,
            f"{1e3 * plain['warm']:.1f} ms",
            against(own, plain, "warm"),
            *(against(theirs, own, "warm") for theirs in (autograd, jax)),
            f"{1e3 * own['first']:.0f} ms",
            against(jax, own, "first"),
        )
        if tuned is not jax:
            row("tuned for JAX", "", "", "", against(tuned, own, "warm"), "", against(tuned, own, "first"))
    for label, found in pairs.items():
        warm, first = (
            statistics.geometric_mean(a[key] / b[key] for a, b in found) for key in ("warm", "first")
        )
        print(f"\nJAX {label}, in geometric mean: {warm:.2f}x warm, and {first:.2f}x on the first call.")


def memory_table(names):
    row("model", "steps", "peak", "twice the steps", "four times")
    row("---", *["--:"] * 4)
    for name in names:
        peaks = (measured(memory, name, scale) for scale in (1, 2, 4))
        row(name, f"{MODELS[name].steps:,}", *(f"{peak / 1e6:.1f} MB" for peak in peaks))


if __name__ == "__main__":
    os.environ["CELLGRAPH_CACHE_DIR"] = os.devnull  # Every first run must compile.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=f"any of: {', '.join(MODELS)}")
    parser.add_argument("--memory", action="store_true", help="measure memory instead of time")
    parser.add_argument(
        "--only", choices=WAYS, help="take one measurement of one model, and print it as JSON"
    )
    parser.add_argument("--scale", type=int, default=1, help="with --only: multiply the steps by this")
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model {unknown.pop()!r}")
    if options.only:
        chosen = MODELS[options.models[0]]
        print(json.dumps(WAYS[options.only](chosen._replace(steps=options.scale * chosen.steps))))
    else:
        (memory_table if options.memory else speed_table)(options.models)
