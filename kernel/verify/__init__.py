"""Run a notebook on the stock kernel and on cellgraph, and compare what a user would see."""
