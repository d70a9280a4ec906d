# %%
# Monte Carlo on NumPy's global generator: the stream must be the one that the seed gives.
import numpy as np


def flip_cost(spins, i, j):
    n = len(spins)
    return 2 * spins[i, j] * (spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1])
# %%
def metropolis(spins, beta, moves):
    for _ in range(moves):
        i, j = np.random.randint(len(spins)), np.random.randint(len(spins))
        cost = flip_cost(spins, i, j)
        if cost <= 0 or np.random.rand() < np.exp(-beta * cost):
            spins[i, j] *= -1
    return spins.mean()
# %% timed
np.random.seed(7)
spins = np.where(np.random.rand(50, 50) < 0.5, -1, 1)
print(repr(metropolis(spins, 0.42, 250_000)), np.random.rand())
