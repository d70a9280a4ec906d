# A step becomes loops from one flat grid into another, with `reassoc` for the sums; it is too short for threads.
@njit(inline="always")
def point(above, here, below, left, right):
    spread = nu * dt / dx**2
    moved = here - dt / dx * here * (here - above) + spread * (below - 2 * here + above)
    return moved + spread * (left - 2 * here + right)

@njit(fastmath={"reassoc"}, error_model="numpy")
def advance(u, old):
    for k in range(n, n * n - n):
        u[k] = point(old[k - n], old[k], old[k + n], old[k - 1], old[k + 1])
    for k in range(n, n * n - n, n):
        end = k + n - 1
        u[k] = point(old[k - n], old[k], old[k + n], old[end], old[k + 1])
        u[end] = point(old[end - n], old[end], old[end + n], old[end - 1], old[k])
    for k in range(n):
        u[k] = u[n * n - n + k] = 1
    moved = total = 0.0
    for k in range(n * n):
        moved += abs(u[k] - old[k])
        total += abs(old[k])
    return moved / total

@njit
def flow(u, old, changes):
    for step in range(len(changes)):
        u, old = old, u
        changes[step] = advance(u, old)
    return u, changes[-1]
# %% timed
u = np.ones((n, n))
u[10:20, 10:20] = 2
u, change = flow(u.ravel(), np.empty(n * n), np.empty(20_000))
print(repr(change), hashlib.sha1(u.reshape(n, n).tobytes()).hexdigest())
