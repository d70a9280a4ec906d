"""Keeps the garbage collector out of the kernel's start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from ..compiler.native.collector import age_everything


@contextmanager
def collection_paused() -> Iterator[None]:
    """What imports make is kept, so searching it for garbage again and again only delays the start."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        age_everything()
        if was_collecting:
            gc.enable()
