"""Runs several iterations of a loop over scalars at once, one in each lane of a vector."""
