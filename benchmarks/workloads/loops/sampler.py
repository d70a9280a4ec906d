# %%
# A sampler that takes its density as an argument, draws in the loop, keeps a list, and runs under %time.
import numpy as np


def sample(density, count, start=0.0, width=1.0):
    x, kept, accepted = start, [], 0
    for _ in range(count):
        trial = x + np.random.normal(0, width)
        if np.random.uniform() < density(trial) / density(x):
            x = trial
            accepted += 1
        kept.append(x)
    return kept, accepted / count
# %%
def double_well(x, depth):
    return np.exp(-depth * (x**2 - 1) ** 2)
# %% timed
np.random.seed(12)
%time kept, rate = sample(lambda x: double_well(x, depth=2.0), 300_000, width=0.7)
print(repr(kept[-1]), rate, len(kept), np.random.rand())
