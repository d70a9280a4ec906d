# The three-element arrays become tuples.
add = njit(lambda a, k, b: (a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]))

@njit
def lorenz(s):
    x, y, z = s
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

@njit
def rk4(f, s, dt):
    k1 = f(s)
    k2 = f(add(s, dt / 2, k1))
    k3 = f(add(s, dt / 2, k2))
    k4 = f(add(s, dt, k3))
    return add(s, dt / 6, add(add(add(k1, 2.0, k2), 2.0, k3), 1.0, k4))

@njit
def trajectory(f, steps):
    path, s = np.empty((steps, 3)), (1.0, 1.0, 1.0)
    path[0, 0], path[0, 1], path[0, 2] = s
    for i in range(1, steps):
        s = rk4(f, s, 0.005)
        path[i, 0], path[i, 1], path[i, 2] = s
    return path
