# %%
# The triple loop, on elements.
import hashlib

import numpy as np

rng = np.random.default_rng(14)
left, right = rng.normal(size=(2, 150, 150))
# %%
def product(a, b):
    c = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for k in range(len(b)):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c
# %% timed
print(hashlib.sha1(product(left, right).tobytes()).hexdigest())
