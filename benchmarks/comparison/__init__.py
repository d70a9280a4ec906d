"""The parts of `speedups.py`."""
