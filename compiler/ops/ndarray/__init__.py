"""The ops on whole arrays. `ops.load_array_ops` imports this package, once NumPy has been imported."""

from . import (
    attributes,
    constructors,
    conversions,
    diagonals,
    displays,
    linalg,
    lists,
    products,
    products_exact,
    random_choices,
    random_draws,
    ranges,
    slices,
)

__all__ = [
    "attributes",
    "constructors",
    "conversions",
    "diagonals",
    "displays",
    "linalg",
    "lists",
    "products",
    "products_exact",
    "random_choices",
    "random_draws",
    "ranges",
    "slices",
]
