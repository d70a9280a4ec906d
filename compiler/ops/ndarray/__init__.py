"""The ops on whole arrays. `ops.load_array_ops` imports this package, once NumPy has been imported."""

from . import constructors, displays, linalg, products, slices

__all__ = ["constructors", "displays", "linalg", "products", "slices"]
