"""Gradient functions: their arguments, their specialised sweeps, and the tape that serves any other code."""
