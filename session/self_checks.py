"""Runs at once the checks that otherwise wait for a first use, for `cellgraph doctor`."""

from __future__ import annotations

import importlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..compiler.ir import types
from ..compiler.native import (
    container_layout,
    functools_layout,
    generator_layout,
    instance_layout,
    jit,
    layout,
    random_layout,
)
from ..compiler.ops import inner_loops, load_ops, random_streams
from ..compiler.parsing import parse
from .counters import COUNTERS
from .session import Session

_TRIAL = "for i in range(1, 200):\n    total = total * 0.5 + grid[i % 3] / i + (grid * i).sum()"


class Finding(NamedTuple):
    feature: str
    #: Why it is left to CPython; empty if it is compiled.
    obstacle: str


def _trial_agrees() -> bool:
    """Whether a small loop goes the whole way to native code, and gives what CPython gives."""
    tree, grid = parse(_TRIAL), sys.modules["numpy"].arange(3.0)
    code, entries = compile(tree, "<doctor>", "exec"), COUNTERS["native_entries"]
    stock, ours = ({"total": 0.0, "grid": grid} for _ in range(2))
    exec(code, stock)
    exec(Session(ours, "eager").prepare(code, tree, "exec"), ours)
    return bool(ours["total"] == stock["total"]) and COUNTERS["native_entries"] > entries


def _ufuncs_agree() -> bool:
    signature = inner_loops.resolve("exp", types.BY_CHAR["d"])
    return signature is not None and inner_loops.find(signature) is not None


def _blas_agrees() -> bool:
    loops = importlib.import_module("..compiler.ops.ndarray.blas_loops", __package__)
    return bool(loops.dot_function(types.BY_CHAR["d"]) and loops.gufunc_loop("matmul", types.BY_CHAR["d"]))


def _generators_agree() -> bool:
    module = importlib.import_module("numpy.random")
    layouts = map(random_layout.numpy_generator, (module.Generator, module.RandomState))
    return all(layouts) and bool(random_streams.sampler_address("standard_normal"))


#: Each raises, or returns something false, if it fails. Without these nothing is compiled.
_ESSENTIAL: dict[str, Callable[[], Any]] = {
    "Python's objects and frames": lambda: layout.check_frames() or True,
    "NumPy's arrays": lambda: layout.check_numpy() or True,
    "LLVM": jit.target,
    "a trial loop": _trial_agrees,
}
_OPTIONAL: dict[str, Callable[[], Any]] = {
    "dicts, sets and deques": container_layout.is_known,
    "instances": instance_layout.is_known,
    "generators": generator_layout.offsets,
    "partial and cache": functools_layout.is_known,
    "NumPy's ufuncs": _ufuncs_agree,
    "dot and matmul": _blas_agrees,
    "np.random": _generators_agree,
    "random": lambda: random_layout.twister_keys(random.Random),
}


def _obstacle(check: Callable[[], Any]) -> str:
    try:
        return "" if check() else "its self-check gave another answer than this build does"
    except layout.UnsupportedError as error:
        return str(error)
    except Exception as error:
        return f"its self-check raised {error!r}"


def essential() -> Iterator[Finding]:
    """Ends at the first that fails, since the later ones rely on it."""
    importlib.import_module("numpy")
    for feature, check in _ESSENTIAL.items():
        yield (finding := Finding(feature, _obstacle(check)))
        if finding.obstacle:
            return


def optional() -> list[Finding]:
    load_ops()
    return [Finding(feature, _obstacle(check)) for feature, check in _OPTIONAL.items()]
