"""The words that a region, the conductor and a team's own code share."""

from __future__ import annotations

import ctypes

from ..layout import WORD

#: A team's export. It takes a job, a position and a count, and gives the position at which to carry on.
RUN = "team.run"
MAX_TASKS = 64
#: The last iteration of a batch is done twice, so a shorter one could gain nothing.
LEAST_BATCH = 4

# A job lies on the region's stack. These start as zero, and are the conductor's.
COUNTDOWN, PROBE_FROM, PROBE_SINCE, PACE, TRUST, SETBACK = range(0, 6 * WORD, WORD)
ZEROED_WORDS = 6
# These describe one batch. It numbers its iterations from 0, and those before `STOP` have succeeded.
FIRST, COUNT, TASK_SIZE, DEADLINE, BACKUPS, DONE, STOP = range(6 * WORD, 13 * WORD, WORD)
#: The address of the carried variables, as they are before the batch and then at the position reached.
CARRIED = STOP + WORD
#: For each task, the number after the last iteration that it began. They keep off the line of `STOP`.
ENDS = STOP + 8 * WORD
#: The values of the region follow.
WORDS = ENDS // WORD + MAX_TASKS


class Account(ctypes.Structure):
    """What outlasts one entry of the region. It is guarded by the GIL, and its times are in nanoseconds."""

    _fields_ = (
        # The team's code, or null until that is loaded.
        ("run", ctypes.c_void_p),
        # Whether to run batches that could not repay, as `eager` mode does.
        ("insists", ctypes.c_int64),
        ("is_sprint", ctypes.c_int64),
        # The time that the region has spent where it would have run a batch.
        ("missed", ctypes.c_int64),
        # The iterations that batches have done, and what the latest have gained.
        ("iterations", ctypes.c_int64),
        ("balance", ctypes.c_int64),
        # The next rest after a loss, and the end of the last.
        ("pause", ctypes.c_int64),
        ("not_before", ctypes.c_int64),
    )
