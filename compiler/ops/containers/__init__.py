"""The ops on Python's containers. `ops.load_container_ops` imports this package at the first compilation."""

from . import (
    caches,
    comparisons,
    deques,
    dicts,
    heaps,
    iterators,
    lists,
    plain,
    random_picks,
    ranges,
    sets,
    slices,
    summaries,
    text,
)

__all__ = [
    "caches",
    "comparisons",
    "deques",
    "dicts",
    "heaps",
    "iterators",
    "lists",
    "plain",
    "random_picks",
    "ranges",
    "sets",
    "slices",
    "summaries",
    "text",
]
