# %%
# Power iteration on a matrix in compressed rows, with a gather for each row.
import hashlib

import numpy as np

rng = np.random.default_rng(14)
starts = np.cumsum(np.r_[0, rng.integers(5, 60, 20_000)])
columns, values = rng.integers(0, 20_000, starts[-1]), rng.random(starts[-1])
# %%
def multiply(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for i in range(len(y)):
        y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
    return y


def iterate(starts, columns, values, rounds):
    x = np.ones(len(starts) - 1)
    for _ in range(rounds):
        x = multiply(starts, columns, values, x)
        x /= x.max()
    return x
# %% timed
print(hashlib.sha1(iterate(starts, columns, values, 15).tobytes()).hexdigest())
