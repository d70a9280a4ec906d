# %%
# Tridiagonal solves down the rows and then along the columns, as in an implicit diffusion step.
import hashlib

import numpy as np

rng = np.random.default_rng(11)
start = rng.random((200, 200))
# %%
def solve_lines(u, r, ratio):
    n = len(u)
    ratio[0] = -r / (1 + 2 * r)
    u[0] = u[0] / (1 + 2 * r)
    for i in range(1, n):
        pivot = 1 + 2 * r + r * ratio[i - 1]
        ratio[i] = -r / pivot
        u[i] = (u[i] + r * u[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        u[i] -= ratio[i] * u[i + 1]


def diffuse(u, steps):
    ratio = np.empty_like(u)
    for _ in range(steps):
        solve_lines(u, 0.3, ratio)
        solve_lines(u.T, 0.3, ratio)
    return u
# %% timed
print(hashlib.sha1(diffuse(start.copy(), 200).tobytes()).hexdigest())
