"""The Jupyter kernel: ipykernel with the compiler attached to its shell."""

from __future__ import annotations

from typing import Any

from ipykernel.ipkernel import IPythonKernel

from .attachment import load


class CellGraphKernel(IPythonKernel):
    """Its `kernel_info` is stock's, so that clients offer all that they offer there."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        assert self.shell is not None
        load(self.shell).is_built_in = True
