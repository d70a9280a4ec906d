"""Lowering from Python syntax trees to graphs."""
