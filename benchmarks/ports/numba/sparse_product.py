# The gather and the dot product become one loop with unsigned indices, and threads share the rows.
@njit(parallel=True)
def multiply(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for i in prange(len(y)):
        total = 0.0
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total += values[k] * x[np.uint64(columns[k])]
        y[i] = total
    return y
