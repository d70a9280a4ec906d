"""Why native code gives way to the interpreter, and how it treats NumPy's error state."""

from __future__ import annotations

import enum


class Reason(enum.Enum):
    FINISHED = "the loop or call was over"
    SUPERSEDED = "better code was ready"
    UNSEEN = "it reached code that had not run before"
    RAISES = "it raises an exception"
    HANDLED = "it handles an exception"
    TYPE = "a value changed type"
    OVERFLOW = "an integer outgrew its width"
    BOUNDS = "an index was out of bounds"
    NOT_FINITE = "a result was infinite or NaN"
    WARNING = "NumPy would warn"
    UPDATED = "NumPy would warn about an update in place"
    UNUSUAL = "an operand was one that only Python handles"
    CHANGED = "host code changed something that it relied on"
    HOST = "a recursion reached work that only Python does"
    DEEP = "a recursion came near the limit, or the end of the C stack"
    FORCED = "a test made it leave"
    WAITING = "a deeper call left native code"

    @property
    def is_early(self) -> bool:
        """Whether the interpreter has to take over."""
        return self not in (Reason.FINISHED, Reason.SUPERSEDED)


#: What `np.getbufsize` gives unless it has been set.
USUAL_BUFFER = 8192


class NumPyErrors(enum.Enum):
    #: Any infinity or NaN exits. That needs few checks, and suits data that has none.
    CHECK_RESULTS = enum.auto()
    #: Only an op that makes an infinity or NaN of its own exits.
    CHECK_EACH_OP = enum.auto()
    IGNORED = enum.auto()
    #: Underflow leaves no mark on the result, so floating-point ops stay on the host. So they do where an
    #: unusual size of buffer would show in a sum.
    UNDERFLOW_MATTERS = enum.auto()
