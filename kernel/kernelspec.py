"""The kernelspec that tells Jupyter how to start cellgraph in this interpreter."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager

KERNEL_NAME = "cellgraph"
_SHIPPED = Path(__file__).parent / "spec" / "kernel.json"


def kernel_dict() -> dict[str, Any]:
    """The spec that the wheel ships, bound to this interpreter.

    Jupyter reads the shipped spec's plain `python` as the server's own interpreter, which is wrong
    for a server in another environment.
    """
    spec = json.loads(_SHIPPED.read_bytes())
    spec["argv"][0] = sys.executable
    return spec


def install(*, user: bool = False, prefix: str | None = None) -> Path:
    """Write the spec for the user, under `prefix` or else system-wide, and return its folder."""
    with tempfile.TemporaryDirectory() as scratch:
        # Jupyter copies the folder's permissions, and those of `scratch` shut other users out.
        staged = Path(scratch, KERNEL_NAME)
        staged.mkdir()
        (staged / "kernel.json").write_text(json.dumps(kernel_dict(), indent=1) + "\n", encoding="utf-8")
        return Path(
            KernelSpecManager().install_kernel_spec(str(staged), KERNEL_NAME, user=user, prefix=prefix)
        )
