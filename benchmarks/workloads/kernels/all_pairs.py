# %%
# Pairwise distances by broadcasting, and then shortest paths by outer sums.
import hashlib

import numpy as np

rng = np.random.default_rng(9)
points = rng.random((600, 3))
# %%
def shortest_paths(points):
    gaps = np.sqrt(((points[:, None, :] - points[None, :, :]) ** 2).sum(axis=2))
    paths = np.where(gaps < 0.2, gaps, 1e9)
    for k in range(len(paths)):
        paths[:] = np.minimum(paths, np.add.outer(paths[:, k], paths[k, :]))
    return paths
# %% timed
print(hashlib.sha1(shortest_paths(points).tobytes()).hexdigest())
