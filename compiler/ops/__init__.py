"""The op registry. Importing this package defines the common ops, and none imports NumPy."""

import importlib
import sys

from . import (
    arrays,
    big_integers,
    builtin_functions,
    complexes,
    floats,
    frame,
    generic,
    integers,
    iteration,
    math_functions,
    numpy_scalars,
    protection,
    random_integers,
    random_module,
    random_samplers,
    scalar_classes,
    sequences,
    short_sequences,
    singletons,
    strings,
    ufuncs,
)

__all__ = [
    "arrays",
    "big_integers",
    "builtin_functions",
    "complexes",
    "floats",
    "frame",
    "generic",
    "integers",
    "iteration",
    "math_functions",
    "numpy_scalars",
    "protection",
    "random_integers",
    "random_module",
    "random_samplers",
    "scalar_classes",
    "sequences",
    "short_sequences",
    "singletons",
    "strings",
    "ufuncs",
]


def awaited_modules() -> list[str]:
    """Those that `load_ops` would import now."""
    names = [f"{__name__}.containers", *[f"{__name__}.ndarray"] * ("numpy" in sys.modules)]
    return [name for name in names if name not in sys.modules]


def array_ops_are_awaited() -> bool:
    return f"{__name__}.ndarray" in awaited_modules()


def load_ops() -> None:
    load_container_ops()
    load_array_ops()


def load_array_ops() -> None:
    """Define the ops on whole arrays. They wait for a use, since they would slow the kernel's start."""
    if "numpy" in sys.modules:
        importlib.import_module(f"{__name__}.ndarray")


def load_container_ops() -> None:
    """Define the ops on dicts, sets and the like, which wait for the same reason."""
    importlib.import_module(f"{__name__}.containers").plain.note_numpy()
