"""Keeps what cellgraph loads for good from setting off a full garbage collection."""

import gc

#: Python 3.12 freezes a few hundred immortal objects by itself. The user's `gc.freeze()` takes far more.
_MOST_FROZEN_BY_PYTHON = 1000


def age_everything() -> None:
    """Move all objects to the oldest generation unexamined. The collector's counts start again."""
    gc.freeze()
    gc.unfreeze()


def postpone_full_collection() -> None:
    """With SciPy imported one takes longer than starting LLVM, whose objects are never garbage.

    A background thread cannot pause the collector instead, since the user's code could see that or undo it.
    """
    if gc.isenabled() and gc.get_freeze_count() < _MOST_FROZEN_BY_PYTHON:
        gc.collect(1)  # Young garbage would otherwise wait for that full collection too.
        age_everything()
