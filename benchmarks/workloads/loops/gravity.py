# %%
# Pairwise forces with ** and np.sqrt on NumPy scalars; the system is chaotic, so every bit counts.
import numpy as np

rng = np.random.default_rng(2)
start, mass = rng.normal(size=(60, 3)), rng.uniform(0.5, 2, 60)
# %%
def kick(pos, vel, mass, dt):
    for i in range(len(mass)):
        for j in range(len(mass)):
            if i == j:
                continue
            r2 = (pos[j, 0] - pos[i, 0]) ** 2 + (pos[j, 1] - pos[i, 1]) ** 2 + (pos[j, 2] - pos[i, 2]) ** 2 + 0.01
            pull = dt * mass[j] / (r2 * np.sqrt(r2))
            for k in range(3):
                vel[i, k] += pull * (pos[j, k] - pos[i, k])
# %%
def simulate(pos, mass, steps, dt=0.005):
    vel = np.zeros_like(pos)
    for _ in range(steps):
        kick(pos, vel, mass, dt)
        for i in range(len(mass)):
            for k in range(3):
                pos[i, k] += dt * vel[i, k]
    return pos
# %% timed
print(simulate(start.copy(), mass, 120)[0].tolist())
