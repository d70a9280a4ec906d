# The function is decorated, the invariant factor is read once, and threads share the rows.
@njit(parallel=True)
def product(a, b):
    c = np.zeros((len(a), b.shape[1]))
    for i in prange(len(a)):
        for k in range(len(b)):
            factor = a[i, k]
            for j in range(b.shape[1]):
                c[i, j] += factor * b[k, j]
    return c
