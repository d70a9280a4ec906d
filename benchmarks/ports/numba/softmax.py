# The reductions become loops over a row, in place, with `fastmath`; NumPy keeps `exp`, which Numba cannot vectorise.
@njit(parallel=True, fastmath=True)
def shift(x, out):
    for i in prange(len(x)):
        top = x[i, 0]
        for j in range(x.shape[1]):
            top = x[i, j] if x[i, j] > top else top
        row, shifted = x[i], out[i]
        for j in range(len(row)):
            shifted[j] = row[j] - top
    return out

@njit(parallel=True, fastmath=True, error_model="numpy")
def normalise(x, scale):
    for i in prange(len(x)):
        row, total = x[i], 0.0
        for j in range(len(row)):
            total += row[j]
        for j in range(len(row)):
            row[j] = scale * (row[j] / total)
    return x

def sharpen(x, rounds):
    shifted, raised = np.empty_like(x), np.empty_like(x)
    for _ in range(rounds):
        x = normalise(np.exp(shift(x, shifted), out=raised), 100.0)
    return x[:, 0].copy()
