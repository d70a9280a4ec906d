# %%
# Three staggered fields that update each other on slices.
import hashlib

import numpy as np

rng = np.random.default_rng(11)
pulse = rng.random((400, 500))
# %%
def propagate(h, steps):
    ex, ey = np.zeros_like(h), np.zeros_like(h)
    for t in range(steps):
        ey[0, :] = t
        ey[1:, :] -= 0.5 * (h[1:, :] - h[:-1, :])
        ex[:, 1:] -= 0.5 * (h[:, 1:] - h[:, :-1])
        h[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return h
# %% timed
print(hashlib.sha1(propagate(pulse.copy(), 400).tobytes()).hexdigest())
