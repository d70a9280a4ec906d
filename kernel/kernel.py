"""The Jupyter kernel: ipykernel with the compiler attached to its shell."""

from __future__ import annotations

from typing import Any

from ipykernel.ipkernel import IPythonKernel

from .attachment import load


class CellGraphKernel(IPythonKernel):
    implementation = "cellgraph"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        load(self.shell)
