# Each update becomes a string over named slices, from one pair of grids into another.
def advance(formula, a, u, v, out, feed, kill):
    up, down, left, right = a[:-2, 1:-1], a[2:, 1:-1], a[1:-1, :-2], a[1:-1, 2:]
    evaluate(formula, out=out[1:-1, 1:-1])

def evolve(n, steps, feed=0.035, kill=0.06):
    U, V = np.ones((n + 2, n + 2)), np.zeros((n + 2, n + 2))
    V[:, :] = 1e-3
    V[n // 3 : n // 2, n // 3 : n // 2] = 0.25
    next_U, next_V = U.copy(), V.copy()
    for _ in range(steps):
        u, v = U[1:-1, 1:-1], V[1:-1, 1:-1]
        advance("u + (0.16 * (up + down + left + right - 4 * u) - u * v * v + feed * (1 - u))", U, u, v, next_U, feed, kill)
        advance("v + (0.08 * (up + down + left + right - 4 * v) + u * v * v - (feed + kill) * v)", V, u, v, next_V, feed, kill)
        U, V, next_U, next_V = next_U, next_V, U, V
    return V
