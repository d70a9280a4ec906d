"""The ops on Python's containers. `ops.load_container_ops` imports this package at the first compilation."""

from . import iterators, ranges, sets

__all__ = ["iterators", "ranges", "sets"]
