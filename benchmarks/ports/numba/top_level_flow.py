# The loop becomes a function that swaps two grids, with `reassoc` for the sums; the grid is too small for threads.
@njit(inline="always")
def point(old, i, j, left, right):
    here, above, spread = old[i + 1, j], old[i, j], nu * dt / dx**2
    moved = here - dt / dx * here * (here - above) + spread * (old[i + 2, j] - 2 * here + above)
    return moved + spread * (old[i + 1, left] - 2 * here + old[i + 1, right])

@njit(fastmath={"reassoc"}, error_model="numpy")
def flow(u, old, changes):
    for step in range(len(changes)):
        u, old = old, u
        for i in range(n - 2):
            for j in range(n - 2):
                u[i + 1, j + 1] = point(old, i, j + 1, j, j + 2)
            u[i + 1, 0], u[i + 1, n - 1] = point(old, i, 0, n - 1, 1), point(old, i, n - 1, n - 2, 0)
        for j in range(n):
            u[0, j] = u[n - 1, j] = 1
        now, before, moved, total = u.ravel(), old.ravel(), 0.0, 0.0
        for k in range(n * n):
            moved += abs(now[k] - before[k])
            total += abs(before[k])
        changes[step] = moved / total
    return u, changes[-1]
# %% timed
u = np.ones((n, n))
u[10:20, 10:20] = 2
u, change = flow(u, np.empty_like(u), np.empty(20_000))
print(repr(change), hashlib.sha1(u.tobytes()).hexdigest())
