# %%
# A helper in one cell, its caller in the next: complex scalars, a while loop, element stores.
import hashlib

import numpy as np


def escape_time(c, limit=200):
    z = 0j
    n = 0
    while n < limit and z.real * z.real + z.imag * z.imag <= 4.0:
        z = z * z + c
        n += 1
    return n
# %%
def render(size):
    image = np.zeros((size, size), dtype=np.int32)
    for row in range(size):
        for col in range(size):
            image[row, col] = escape_time(complex(-2 + 3 * col / size, -1.5 + 3 * row / size))
    return image
# %% timed
print(hashlib.sha1(render(500).tobytes()).hexdigest())
