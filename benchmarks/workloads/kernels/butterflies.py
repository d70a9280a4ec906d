# %%
# A radix-2 Fourier transform on complex elements, with bit reversal.
import hashlib

import numpy as np

rng = np.random.default_rng(11)
signal = rng.normal(size=1 << 17) + 0j
# %%
def transform(a):
    n, j = len(a), 0
    for i in range(1, n):
        bit = n >> 1
        while j & bit:
            j ^= bit
            bit >>= 1
        j |= bit
        if i < j:
            a[i], a[j] = a[j], a[i]
    half = 1
    while half < n:
        turns = np.exp(-1j * np.pi * np.arange(half) / half)
        for start in range(0, n, 2 * half):
            for k in range(half):
                even, odd = a[start + k], turns[k] * a[start + k + half]
                a[start + k], a[start + k + half] = even + odd, even - odd
        half *= 2
    return a
# %% timed
print(hashlib.sha1(transform(signal.copy()).tobytes()).hexdigest())
