"""Differential fuzzing of whole sessions. `make fuzz` runs it."""
