# The density is decorated, the list becomes an array, and Numba's own generator continues NumPy's stream.
double_well = njit(double_well)
density = njit(lambda x: double_well(x, 2.0))

@njit(error_model="numpy")
def sample(count, start=0.0, width=1.0):
    x, kept, accepted = start, np.empty(count), 0
    for k in range(count):
        trial = x + np.random.normal(0, width)
        if np.random.random() < density(trial) / density(x):
            x = trial
            accepted += 1
        kept[k] = x
    return kept, accepted / count
# %% timed
np.random.seed(12)
with shared_stream(np.random):
    kept, rate = sample(300_000, width=0.7)
print(repr(kept[-1]), rate, len(kept), np.random.rand())
