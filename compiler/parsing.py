"""Parses source while other threads may be doing the same."""

from __future__ import annotations

import ast
from typing import Any


def parse(source: str, filename: str = "<unknown>", mode: str = "exec") -> Any:
    """On some builds of 3.11 it fails if a finalizer lets another thread parse in the middle of it."""
    try:
        return ast.parse(source, filename, mode)
    except SystemError:
        return ast.parse(source, filename, mode)
