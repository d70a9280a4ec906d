# %%
# A recursion on growing slices, one of them reversed.
import hashlib

import numpy as np

rng = np.random.default_rng(14)
lags = 0.9 ** np.arange(1.0, 12_001) * (1 + 1e-3 * rng.random(12_000))
# %%
def coefficients(lags):
    found, error = np.zeros(len(lags)), 1.0
    for k in range(len(lags)):
        reflection = (lags[k] - np.dot(found[:k], lags[:k][::-1])) / error
        found[:k] -= reflection * found[:k][::-1]
        found[k] = reflection
        error *= 1 - reflection * reflection
    return found
# %% timed
print(hashlib.sha1(coefficients(lags).tobytes()).hexdigest())
