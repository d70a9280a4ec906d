# The slices become loop nests, and threads share the rows.
@njit(parallel=True)
def advance(h, ex, ey):
    rows, cols = h.shape
    for i in prange(rows):
        if i > 0:
            above = h[i - 1]
            for j in range(cols):
                ey[i, j] -= 0.5 * (h[i, j] - above[j])
        for j in range(cols - 1):
            ex[i, j + 1] -= 0.5 * (h[i, j + 1] - h[i, j])
    for i in prange(rows - 1):
        for j in range(cols - 1):
            h[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])

def propagate(h, steps):
    ex, ey = np.zeros_like(h), np.zeros_like(h)
    for t in range(steps):
        ey[0, :] = t
        advance(h, ex, ey)
    return h
