"""Where a region leaves when a crossing fails under a `try` or a `with`."""

from __future__ import annotations

from ..ir.context import FrameState
from ..ir.graph import Node, Value


def on_failure(checkpoint: Node, written: int) -> Node | None:
    """The part of a crossing's checkpoint that outlasts the crossing, if some statement covers it.

    The stand-in may have taken over the rest. The variables among that are in the error's traceback.
    """
    frames: list[FrameState] = list(checkpoint.attrs["_frames"])
    if not any(frame.origin.node.cover for frame in frames):
        return None
    (context, node), live = frames[-1]
    lasting = context.body.liveness.after[node]
    frames[-1] = frames[-1]._replace(values=tuple(pair for pair in live if pair[0] in lasting))
    state, positions = checkpoint.inputs[written:], dict[Value, int]()
    for level, (origin, live) in enumerate(frames):
        moved = ((value, positions.setdefault(state[old], len(positions))) for value, old in live)
        frames[level] = FrameState(origin, tuple(moved))
    reduced = checkpoint.derive(checkpoint.op, [*checkpoint.inputs[:written], *positions], 0)
    reduced.attrs["_frames"] = frames
    return reduced
