"""`cellgraph.save` and `cellgraph.load`. docs/archives.md specifies the format, which must open for ever."""
