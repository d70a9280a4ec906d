"""Totals for the process."""

COUNTERS = dict.fromkeys(
    ("native_entries", "native_exits", "regions_compiled", "interpreted_nodes", "compiler_errors"), 0
)
