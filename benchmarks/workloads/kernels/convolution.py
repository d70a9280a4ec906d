# %%
# Filters slid over an image, a window at a time.
import hashlib

import numpy as np

rng = np.random.default_rng(11)
image, filters = rng.random((130, 130, 3)), rng.normal(size=(8, 5, 5, 3))
# %%
def convolve(image, filters):
    size = filters.shape[1]
    out = np.empty((len(image) - size + 1, image.shape[1] - size + 1, len(filters)))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for f in range(len(filters)):
                out[i, j, f] = np.sum(image[i : i + size, j : j + size] * filters[f])
    return out
# %% timed
print(hashlib.sha1(convolve(image, filters).tobytes()).hexdigest())
