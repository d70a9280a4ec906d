"""The modes of a session, and the one that the environment asks for."""

import os

MODES = ("auto", "eager", "interpret", "off")


def mode_from_environment() -> tuple[str, str]:
    """The mode, and what is wrong with $CELLGRAPH_MODE if that had to be ignored."""
    mode = os.environ.get("CELLGRAPH_MODE") or "auto"
    if mode in MODES:
        return mode, ""
    return "auto", f"CELLGRAPH_MODE={mode!r} is not one of {', '.join(MODES)}"
