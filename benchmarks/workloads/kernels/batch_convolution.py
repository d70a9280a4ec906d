# %%
# Filters slid over a batch of images, by broadcasting and a sum over three axes.
import hashlib

import numpy as np

rng = np.random.default_rng(17)
images, filters = rng.random((8, 40, 40, 4), np.float32), rng.random((3, 3, 4, 16), np.float32)
# %%
def convolve(images, filters):
    size = len(filters)
    out = np.empty((len(images), 38, 38, filters.shape[3]), np.float32)
    for i in range(38):
        for j in range(38):
            window = images[:, i : i + size, j : j + size, :, np.newaxis]
            out[:, i, j, :] = np.sum(window * filters[np.newaxis], axis=(1, 2, 3))
    return out


def repeat(images, filters, times):
    for _ in range(times):
        out = convolve(images, filters)
    return out
# %% timed
print(hashlib.sha1(repeat(images, filters, 12).tobytes()).hexdigest())
