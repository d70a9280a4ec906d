# %%
# Counting into bins, by elements and then by masks.
import hashlib

import numpy as np

rng = np.random.default_rng(9)
xs, ys, weights = rng.random((3, 600_000))
# %%
def bin_points(xs, ys, weights, bins):
    table = np.zeros((bins, bins))
    for n in range(len(xs)):
        table[int(xs[n] * bins), int(ys[n] * bins)] += weights[n]
    radii = np.sqrt(xs * xs + ys * ys)
    for ring in range(bins):
        inside = (radii >= ring / bins) & (radii < (ring + 1) / bins)
        table[ring, 0] = weights[inside].mean()
    return table
# %% timed
print(hashlib.sha1(bin_points(xs, ys, weights, 100).tobytes()).hexdigest())
