# Each update becomes a string over named slices.
def propagate(h, steps):
    ex, ey = np.zeros_like(h), np.zeros_like(h)
    for t in range(steps):
        ey[0, :] = t
        for field, a, b in (ey[1:, :], h[1:, :], h[:-1, :]), (ex[:, 1:], h[:, 1:], h[:, :-1]):
            evaluate("field - 0.5 * (a - b)", out=field)
        field, a, b, c, d = h[:-1, :-1], ex[:-1, 1:], ex[:-1, :-1], ey[1:, :-1], ey[:-1, :-1]
        evaluate("field - 0.7 * (a - b + c - d)", out=field)
    return h
