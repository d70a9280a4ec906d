"""Compares gradients with JAX's: every rule, seeded programs that compose them, and the five models.

JAX runs the same text with `jax.numpy` for `np`, except where `IN_JAX` spells it otherwise. It needs the
`bench` extra.
"""

import argparse
import math
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
from models import MODELS

import cellgraph

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from gradient_cases import PRELUDE, RULES, example, parameters_of, random_program
from gradient_checks import flat, tape_only

from support import Notebook

TOLERANCE = 1e-10
MIXED = "def mixed(r): return np.sum(np.sin(r + np.arange(np.size(r)).reshape(np.shape(r))))"
IN_JAX = {
    "float(u[0])": "u[0]",
    "u * [s, 2.0, t]": "u * np.array([s, 2.0, t])",
    "np.float64(s) * u.item(1) * A.item(2, 1)": "s * u[1] * A[2, 1]",
    "np.float64(s).item()": "s",
    "math.remainder(s, t)": "s - t * np.rint(s / t)",
    "math.log(s, t)": "np.log(s) / np.log(t)",
    "math.fsum(u)": "u.sum()",
    "math.prod([s, t])": "s * t",
    "math.dist(u, v)": "np.linalg.norm(u - v)",
    "math.fma(s, t, s)": "s * t + s",
    "np.asanyarray(u)": "u",
    "np.ascontiguousarray(u)": "u",
    "np.prod(u * [1, 0, 1] + [0, 1, 0] * (v - v))": "np.prod(u.at[1].set(v[1] - v[1]))",
    "np.nansum(A + [0, np.nan, 0, 0], 1)": "np.nansum(A.at[:, 1].add(np.nan), 1)",
    "np.sum([s, t])": "s + t",
    "u.repeat([1, 0, 2])": "u.repeat(np.array([1, 0, 2]))",
    "np.lib.stride_tricks.sliding_window_view(w, 2)": "np.stack([w[:-1], w[1:]], 1)",
    "np.arange(s, s + 4.5 * t, t)": "s + t * np.arange(5)",
    "u[[0, 0]]": "u[np.array([0, 0])]",
    "np.array(A.tolist())": "A",
    "sp.log_expit(u)": "np.log(sp.expit(u))",
    "sp.softmax(A, 0)": "sp.softmax(A, axis=0)",
}
for maker in ("np.random.default_rng", "np.random.RandomState"):
    drawn = f"host.{maker[3:]}(1)"
    IN_JAX |= {
        f"{maker}(1).normal(u, s)": f"u + s * {drawn}.standard_normal(3)",
        f"{maker}(1).uniform(s, 1 + t, 3)": f"s + (1 + t - s) * {drawn}.random(3)",
        f"{maker}(1).exponential(s)": f"s * {drawn}.standard_exponential()",
        f"{maker}(1).lognormal(s, t)": f"np.exp(s + t * {drawn}.standard_normal())",
    }
IN_JAX |= {
    f"random.Random(1).{name}(s, t)": f"s + t * random.Random(1).{name}(0, 1)"
    for name in ("gauss", "normalvariate")
}
MATH = {name: getattr(jnp, name) for name in dir(math) if name[0] != "_" and hasattr(jnp, name)} | {
    "erf": jax.scipy.special.erf,
    "erfc": jax.scipy.special.erfc,
}


def in_jax(source, name):
    namespace = {}
    exec(PRELUDE, namespace)
    namespace |= {
        "np": jnp,
        "host": np,
        "lax": jax.lax,
        "sp": jax.scipy.special,
        "math": SimpleNamespace(**MATH),
    }
    exec(f"{MIXED}\n{source}", namespace)
    return namespace[name]


def error(ours, theirs):
    """Relative to the largest element, or absolute if that is below one."""
    return np.max(np.abs(ours - theirs)) / max(1.0, np.max(np.abs(theirs)))


def compared(notebook, source, jax_source, arguments):
    """The larger error of the two ways of taking a gradient."""
    positions = tuple(range(len(arguments)))
    theirs = jax.grad(in_jax(jax_source, "f"), positions)(*map(jnp.asarray, arguments))
    theirs = np.concatenate([np.ravel(part) for part in theirs])
    notebook.run(source)
    gradient = cellgraph.grad(notebook["f"], positions)
    with tape_only():
        taped = flat(gradient(*arguments))
    return np.max([error(flat(gradient(*arguments)), theirs), error(taped, theirs)])


def rules(notebook):
    for case in (case for cases in RULES.values() for case in cases):
        names = parameters_of(case)
        ours, theirs = (
            f"def f({', '.join(names)}): return mixed({x})" for x in (case, IN_JAX.get(case, case))
        )
        yield case, compared(notebook, ours, theirs, example(names))


def programs(notebook, count):
    for seed in range(count):
        source = random_program(seed, in_place=False)
        yield f"program {seed}", compared(notebook, source, source, example("suQ"))


def models():
    for name, model in MODELS.items():
        notebook = Notebook("auto")
        notebook.run(
            f"import numpy as np\nrng, steps = np.random.default_rng(0), {model.steps}\n{model.setup}"
        )
        notebook.run(model.numpy)
        namespace = notebook.namespace | {"np": jnp, "lax": jax.lax}
        exec(model.jax, namespace)
        gradients = cellgraph.grad(notebook["loss"]), jax.jit(jax.grad(namespace["loss"]))
        ours, theirs = (jax.tree.leaves(gradient(notebook["p"])) for gradient in gradients)
        yield name, np.max([error(*pair) for pair in zip(ours, map(np.asarray, theirs), strict=True)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=40, help="how many seeded programs")
    count = parser.parse_args().programs
    jax.config.update("jax_enable_x64", True)
    notebook, failures = Notebook("auto"), 0
    notebook.run(PRELUDE + MIXED)
    for title, cases in (
        ("rules", rules(notebook)),
        ("programs", programs(notebook, count)),
        ("models", models()),
    ):
        errors = dict(cases)
        for label in (label for label, found in errors.items() if not found <= TOLERANCE):
            failures += 1
            print(f"{label}: off by {errors[label]:.1e}")
        print(f"{len(errors)} {title}: the largest error is {np.max([0, *errors.values()]):.1e}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
