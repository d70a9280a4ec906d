# The masks become a test of the squared modulus, each row takes all its sweeps at once, and threads share the rows.
@njit(parallel=True)
def escape_counts(z, c, limit):
    counts = np.zeros(z.shape, np.int64)
    for i in prange(len(z)):
        for n in range(limit):
            for j in range(z.shape[1]):
                here = z[i, j]
                if here.real * here.real + here.imag * here.imag < 4:
                    counts[i, j], z[i, j] = n, here * here + c
    return counts
