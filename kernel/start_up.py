"""Keeps the garbage collector out of the kernel's start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """What imports make is kept, so searching it for garbage again and again only delays the start."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # The pair moves everything to the oldest generation without looking at it.
        gc.freeze()
        gc.unfreeze()
        if was_collecting:
            gc.enable()
