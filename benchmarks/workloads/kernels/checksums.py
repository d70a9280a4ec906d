# %%
# Bit twiddling on Python integers and bytes.
import hashlib

import numpy as np

rng = np.random.default_rng(9)
data = rng.integers(0, 256, 700_000, np.uint8)
# %%
def checksums(data):
    crc, mixed = 0xFFFFFFFF, 2463534242
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ (0xEDB88320 if crc & 1 else 0)
        mixed ^= (mixed << 13) & 0xFFFFFFFF
        mixed ^= mixed >> 17
        mixed = (mixed + crc) & 0xFFFFFFFF
    return np.array([crc, mixed])
# %% timed
print(hashlib.sha1(checksums(data).tobytes()).hexdigest())
