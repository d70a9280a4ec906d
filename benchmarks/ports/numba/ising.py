# The functions are decorated, and Numba's own generator continues NumPy's stream.
flip_cost = njit(flip_cost, error_model="numpy")
metropolis = njit(metropolis)
# %% timed
np.random.seed(7)
spins = np.where(np.random.rand(50, 50) < 0.5, -1, 1)
with shared_stream(np.random):
    mean = metropolis(spins, 0.42, 250_000)
print(mean, np.random.rand())
