"""Make a kernel's random numbers repeatable. This file's text is what runs, before the first cell.

It imports nothing of cellgraph's, so that the stock kernel stays stock.
"""

import random
import sys
from collections import Counter
from typing import Any

import numpy as np


def seed_everything(seed: int) -> None:
    """Seed the global generators, and every one that would take its seed from the operating system."""
    requests = Counter[str]()
    seed_generator = random.Random.seed

    def entropy(bits: int) -> int:
        # Each module has its own series, so a library that only one kernel loads shifts no other's.
        frame = sys._getframe(1)
        while frame.f_back and (frame.f_globals is globals() or frame.f_globals is vars(random)):
            frame = frame.f_back
        module = str(frame.f_globals.get("__name__"))
        requests[module] += 1
        return random.Random(f"{seed} {module} {requests[module]}").getrandbits(bits)

    def seed_repeatably(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_generator(self, entropy(128) if a is None else a, version)

    random.Random.seed = seed_repeatably  # type: ignore[method-assign]
    random.seed = random._inst.seed
    vars(np.random.bit_generator)["randbits"] = entropy
    random.seed(seed)
    np.random.seed(seed)
