# %%
# A seven-point stencil in three dimensions, on slices.
import hashlib

import numpy as np

rng = np.random.default_rng(9)
start = rng.random((70, 70, 70))
# %%
def diffuse(u, steps):
    v = u.copy()
    for _ in range(steps):
        v[1:-1, 1:-1, 1:-1] = 0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (
            u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
        )
        u, v = v, u
    return u
# %% timed
print(hashlib.sha1(diffuse(start.copy(), 200).tobytes()).hexdigest())
