# A step is one loop nest from one pair of grids into another, and threads share the rows.
@njit(parallel=True)
def advance(U, V, next_U, next_V, feed, kill):
    for i in prange(len(U) - 2):
        for j in range(U.shape[1] - 2):
            u, v = U[i + 1, j + 1], V[i + 1, j + 1]
            lu = U[i, j + 1] + U[i + 2, j + 1] + U[i + 1, j] + U[i + 1, j + 2] - 4 * u
            lv = V[i, j + 1] + V[i + 2, j + 1] + V[i + 1, j] + V[i + 1, j + 2] - 4 * v
            reaction = u * v * v
            next_U[i + 1, j + 1] = u + (0.16 * lu - reaction + feed * (1 - u))
            next_V[i + 1, j + 1] = v + (0.08 * lv + reaction - (feed + kill) * v)

def evolve(n, steps, feed=0.035, kill=0.06):
    U, V = np.ones((n + 2, n + 2)), np.zeros((n + 2, n + 2))
    V[:, :] = 1e-3
    V[n // 3 : n // 2, n // 3 : n // 2] = 0.25
    next_U, next_V = U.copy(), V.copy()
    for _ in range(steps):
        advance(U, V, next_U, next_V, feed, kill)
        U, V, next_U, next_V = next_U, next_V, U, V
    return V
