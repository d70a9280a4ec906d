"""`cellgraph doctor`: what is compiled on this machine, what is not, and why."""

from __future__ import annotations

import platform
import shutil
import sys
from importlib.metadata import version

from jupyter_client.kernelspec import KernelSpecManager, NoSuchKernel

from ..compiler.native import disk_cache, jit, pool
from ..session import self_checks
from ..session.modes import mode_from_environment
from .kernelspec import KERNEL_NAME

_PACKAGES = ("cellgraph", "numpy", "llvmlite", "ipykernel", "ipython")
_INSTALL = "`cellgraph install --user` registers this one"


def _kernelspec() -> str:
    try:
        spec = KernelSpecManager().get_kernel_spec(KERNEL_NAME)
    except NoSuchKernel:
        return f"not found; {_INSTALL}"
    python = spec.argv[0]
    if python == "python":
        return f"{spec.resource_dir}, which starts the server's own Python"
    if shutil.which(python) != sys.executable:
        return f"{spec.resource_dir}, which starts another Python, {python}; {_INSTALL}"
    return spec.resource_dir


def _threads() -> str:
    try:
        pool.threads_from_environment()
    except ValueError as error:
        return f"{pool.threads()}, since {error}"
    return str(pool.threads())


def _mode() -> str:
    mode, fault = mode_from_environment()
    return f"{mode}, since {fault}" if fault else mode


def examine() -> tuple[str, bool]:
    """The report, and whether notebooks get native code."""
    findings, mode = list(self_checks.essential()), _mode()
    facts = {
        "Python": f"{platform.python_implementation()} {platform.python_version()} at {sys.executable}",
        "platform": platform.platform(),
        "packages": ", ".join(f"{name} {version(name)}" for name in _PACKAGES),
        "kernelspec": _kernelspec(),
        "mode": mode,
    }
    if not (obstacle := findings[-1].obstacle):
        findings += self_checks.optional()
        facts |= {"code for": jit.target(), "threads": _threads(), "cache": str(disk_cache.folder())}
        if sys.version_info < (3, 12):
            findings.append(self_checks.Finding("callbacks from Python libraries", "most need Python 3.12"))
    if not obstacle and mode in ("off", "interpret"):
        obstacle = f"CELLGRAPH_MODE is {mode}"
    checks = {feature: f"off: {why}" if why else "ok" for feature, why in findings}
    ending = f"Notebooks get no native code: {obstacle}." if obstacle else "Notebooks get native code."
    return "\n\n".join([_table(facts), _table(checks), ending]), not obstacle


def _table(rows: dict[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"{name:{width}}  {text}" for name, text in rows.items())
