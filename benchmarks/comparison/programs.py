"""What each contender runs for a workload.

A port is `ports/PEER/NAME.py`. It runs after the workload's own set-up and the peer's `_prelude.py`, and
holds only what it replaces: definitions, and after `# %% timed` the timed cell. Its first line says what was
changed, and starts with "Redesign:" if the workload's classes, dicts or generators had to go. The serial
Numba port is the same file without `parallel=True`.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from probes import WORKLOADS, cells

from cellgraph.kernel.verify.runner import OURS, STOCK

NUMBA, PARALLEL, JAX, NUMEXPR, PYPY = "Numba", "Numba parallel", "JAX", "numexpr", "PyPy"
PEERS = (NUMBA, PARALLEL, JAX, NUMEXPR, PYPY)
PORTS = WORKLOADS.with_name("ports")


@dataclass(frozen=True)
class Program:
    setup: tuple[str, ...]
    timed: str
    after: tuple[str, ...]
    changed_lines: int = 0
    redesigned: bool = False


def programs(workload: Path) -> dict[str, Program]:
    """By contender, for those that have one."""
    text = workload.read_text(encoding="utf-8")
    sources, timed = zip(*cells(text), strict=True)
    at = timed.index(True)
    original = Program(sources[:at], sources[at], sources[at + 1 :])
    found = {STOCK: original, OURS: original}
    for peer in (NUMBA, JAX, NUMEXPR):
        path = PORTS / peer.lower() / workload.name
        if not path.exists():
            continue
        port = path.read_text(encoding="utf-8")
        prelude = path.with_name("_prelude.py").read_text(encoding="utf-8")
        found[peer] = _with_port(original, prelude, port.replace("parallel=True", "parallel=False"))
        if "parallel=True" in port:
            found[PARALLEL] = _with_port(original, prelude, port)
    if "import numpy" not in text:
        found[PYPY] = original
    return found


def _with_port(original: Program, prelude: str, port: str) -> Program:
    definitions, *timed = re.split(r"^# %% timed\n", port, flags=re.M)
    known = set(_code_lines("\n".join([*original.setup, original.timed])))
    return replace(
        original,
        setup=(*original.setup, prelude, definitions),
        timed=timed[0] if timed else original.timed,
        changed_lines=sum(line not in known for line in _code_lines(port)),
        redesigned=port.startswith("# Redesign:"),
    )


def _code_lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
