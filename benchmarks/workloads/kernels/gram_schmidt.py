# %%
# Orthogonalising columns, so every slice is strided.
import hashlib

import numpy as np

rng = np.random.default_rng(12)
matrix = rng.normal(size=(300, 300))
# %%
def orthogonalise(a):
    for k in range(a.shape[1]):
        a[:, k] /= np.sqrt(np.sum(a[:, k] * a[:, k]))
        for j in range(k + 1, a.shape[1]):
            a[:, j] -= np.sum(a[:, k] * a[:, j]) * a[:, k]
    return a
# %% timed
print(hashlib.sha1(orthogonalise(matrix.copy()).tobytes()).hexdigest())
