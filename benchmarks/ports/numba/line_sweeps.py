# The slices become loops, and the columns are solved in a transposed copy; a sweep is too short for threads.
@njit(error_model="numpy")
def solve_lines(u, r, ratio):
    n, m = u.shape
    for j in range(m):
        ratio[0, j] = -r / (1 + 2 * r)
        u[0, j] /= 1 + 2 * r
    for i in range(n - 1):
        before, after, done, row = ratio[i], ratio[i + 1], u[i], u[i + 1]
        for j in range(m):
            pivot = 1 + 2 * r + r * before[j]
            after[j] = -r / pivot
            row[j] = (row[j] + r * done[j]) / pivot
    for i in range(n - 2, -1, -1):
        factor, done, row = ratio[i], u[i + 1], u[i]
        for j in range(m):
            row[j] -= factor[j] * done[j]

def diffuse(u, steps):
    ratio, turned = np.empty_like(u), np.empty_like(u)
    for _ in range(steps):
        solve_lines(u, 0.3, ratio)
        turned[:] = u.T
        solve_lines(turned, 0.3, ratio)
        u[:] = turned.T
    return u
