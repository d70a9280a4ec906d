# %%
# Dynamic programming over small-integer arrays, with builtin min.
import numpy as np

rng = np.random.default_rng(1)
first = rng.integers(0, 4, 1200, dtype=np.uint8)
second = rng.integers(0, 4, 1200, dtype=np.uint8)
# %%
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    for i in range(len(a) + 1):
        table[i, 0] = i
    for j in range(len(b) + 1):
        table[0][j] = j
    for i, x in enumerate(a, 1):
        for j, y in enumerate(b, 1):
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + (x != y))
    return table[-1, -1]
# %% timed
edit_distance(first, second)
