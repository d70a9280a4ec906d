"""The structured SSA form, its types, and its text."""
