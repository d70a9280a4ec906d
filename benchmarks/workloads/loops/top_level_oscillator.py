# %%
# The loop stands at the top level of the cell, and every variable is a global.
import numpy as np

steps, dt = 1_500_000, 1e-4
damping, stiffness = 0.05, 4.0
# %%
def force(x, v):
    return -stiffness * x - damping * v - 0.3 * x * x * x
# %% timed
x = np.zeros(steps)
v = np.zeros(steps)
x[0] = 1
crossings = 0
for i in range(steps - 1):
    v[i + 1] = v[i] + dt * force(x[i], v[i])
    x[i + 1] = x[i] + dt * v[i + 1]
    if x[i] * x[i + 1] < 0:
        crossings += 1
print(i, crossings, repr(x[-1]), repr(v[-1]))
