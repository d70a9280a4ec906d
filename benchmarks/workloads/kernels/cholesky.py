# %%
# A factorisation written as loops over slices, with short dot products.
import hashlib

import numpy as np

rng = np.random.default_rng(8)
root = rng.normal(size=(600, 600))
matrix = root @ root.T + 600 * np.eye(600)
# %%
def factor(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))
    return a
# %% timed
print(hashlib.sha1(factor(matrix.copy()).tobytes()).hexdigest())
