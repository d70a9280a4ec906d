"""Runs the independent iterations of a loop on all cores."""
