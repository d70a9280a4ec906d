"""Fused kernels: the terms of an array expression, the code for one tile, and the driver that runs tiles."""
