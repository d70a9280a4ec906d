# %%
# Complex arrays that are updated under a shrinking mask.
import hashlib

import numpy as np

rng = np.random.default_rng(11)
axis = np.linspace(-1.5, 1.5, 500)
plane = axis[None, :] + 1j * axis[:, None]
# %%
def escape_counts(z, c, limit):
    counts = np.zeros(z.shape, np.int64)
    for n in range(limit):
        alive = np.abs(z) < 2
        counts[alive] = n
        z[alive] = z[alive] * z[alive] + c
    return counts
# %% timed
print(hashlib.sha1(escape_counts(plane.copy(), -0.8 + 0.156j, 200).tobytes()).hexdigest())
