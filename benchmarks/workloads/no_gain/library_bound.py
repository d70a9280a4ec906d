# %%
# All the time is inside BLAS, LAPACK, the FFT and sorting.
import numpy as np

a = np.random.default_rng(11).normal(size=(700, 700))
# %% timed
total = 0.0
for _ in range(15):
    total += np.linalg.solve(a @ a.T + np.eye(700), a)[0, 0] + np.abs(np.fft.fft2(a)[1, 1]) + np.sort(a, axis=None)[9]
total
