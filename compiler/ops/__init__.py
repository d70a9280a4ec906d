"""The op registry. Importing this package defines every op; none of them imports NumPy."""

from . import (
    arrays,
    builtin_functions,
    complexes,
    floats,
    frame,
    generic,
    integers,
    iteration,
    math_functions,
    numpy_scalars,
    random_integers,
    random_samplers,
    sequences,
    singletons,
    ufuncs,
)

__all__ = [
    "arrays",
    "builtin_functions",
    "complexes",
    "floats",
    "frame",
    "generic",
    "integers",
    "iteration",
    "math_functions",
    "numpy_scalars",
    "random_integers",
    "random_samplers",
    "sequences",
    "singletons",
    "ufuncs",
]
