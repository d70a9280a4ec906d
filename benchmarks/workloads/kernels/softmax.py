# %%
# Rows normalised by their maximum and their sum.
import hashlib

import numpy as np

rng = np.random.default_rng(7)
scores = rng.normal(size=(2000, 1000))
# %%
def softmax(x):
    raised = np.exp(x - x.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def sharpen(x, rounds):
    for _ in range(rounds):
        x = 100 * softmax(x)
    return x[:, 0].copy()
# %% timed
print(hashlib.sha1(sharpen(scores, 30).tobytes()).hexdigest())
