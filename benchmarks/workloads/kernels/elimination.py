# %%
# Gaussian elimination with pivoting, a row at a time.
import hashlib

import numpy as np

rng = np.random.default_rng(11)
matrix = rng.normal(size=(700, 700))
# %%
def eliminate(a):
    n = len(a)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            row = a[k].copy()
            a[k] = a[pivot]
            a[pivot] = row
        for i in range(k + 1, n):
            a[i, k:] -= a[i, k] / a[k, k] * a[k, k:]
    return a
# %% timed
print(hashlib.sha1(eliminate(matrix.copy()).tobytes()).hexdigest())
