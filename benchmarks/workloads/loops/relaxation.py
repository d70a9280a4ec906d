# %%
# Over-relaxation on a grid: two-dimensional indexing, and an accumulator that starts as an int.
import numpy as np


def sweep(u, omega):
    change = 0
    rows, cols = u.shape
    for i in range(1, rows - 1):
        for j in range(1, cols - 1):
            new = (1 - omega) * u[i, j] + omega * 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
            change = max(change, abs(new - u[i, j]))
            u[i, j] = new
    return change
# %%
def solve(n, sweeps):
    u = np.zeros((n, n))
    u[0, :] = 1.0
    change = 0.0
    for _ in range(sweeps):
        change = sweep(u, 1.8)
    return u, change
# %% timed
u, change = solve(100, 120)
print(repr(change), repr(u[50, 50]))
