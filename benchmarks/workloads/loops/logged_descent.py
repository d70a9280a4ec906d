# %%
# A hot loop that also prints and keeps a history: host work in the middle of native work.
import math

import numpy as np

rng = np.random.default_rng(3)
xs = rng.normal(size=1000)
labels = (xs + 0.5 * rng.normal(size=1000) > 0.2).astype(float)
# %%
def sigmoid(z):
    return 1 / (1 + math.exp(-z))
# %% timed
w = b = 0
history = []
for epoch in range(1500):
    loss = 0
    for x, y in zip(xs, labels):
        error = sigmoid(w * x + b) - y
        w -= 0.001 * error * x
        b -= 0.001 * error
        loss += error * error
    history.append(loss / len(xs))
    if epoch % 500 == 0:
        print(f"epoch {epoch}: loss {history[-1]:.12f}")
print(repr(w), repr(b), len(history), repr(history[-1]))
