# The masks become a test of the squared modulus on split parts, a row takes all its sweeps at once, and threads share the rows.
@njit(parallel=True)
def escape_counts(z, c, limit):
    counts = np.zeros(z.shape, np.int64)
    for i in prange(len(z)):
        xs, ys, row = z[i].real.copy(), z[i].imag.copy(), counts[i]
        for n in range(limit):
            for j in range(len(row)):
                x, y = xs[j], ys[j]
                if x * x + y * y < 4:
                    row[j], xs[j], ys[j] = n, x * x - y * y + c.real, 2 * x * y + c.imag
    return counts
