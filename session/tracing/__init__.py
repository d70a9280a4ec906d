"""`cellgraph.trace`: one run is recorded, and written out as a Python function that lowers like any other."""
