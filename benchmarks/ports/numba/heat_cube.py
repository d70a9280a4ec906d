# The slices become a loop nest, and threads share the planes.
@njit(parallel=True)
def advance(u, v):
    for i in prange(u.shape[0] - 2):
        for j in range(u.shape[1] - 2):
            for k in range(u.shape[2] - 2):
                v[i + 1, j + 1, k + 1] = 0.4 * u[i + 1, j + 1, k + 1] + 0.1 * (
                    u[i + 2, j + 1, k + 1] + u[i, j + 1, k + 1]
                    + u[i + 1, j + 2, k + 1] + u[i + 1, j, k + 1]
                    + u[i + 1, j + 1, k + 2] + u[i + 1, j + 1, k]
                )

def diffuse(u, steps):
    v = u.copy()
    for _ in range(steps):
        advance(u, v)
        u, v = v, u
    return u
