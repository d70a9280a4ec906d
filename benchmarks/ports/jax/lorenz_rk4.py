# The loop becomes a scan, and the three-element arrays tuples of scalars.
def lorenz(s):
    x, y, z = s
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

def add(a, k, b):
    return tuple(p + k * q for p, q in zip(a, b))

def rk4(f, s, dt):
    k1 = f(s)
    k2 = f(add(s, dt / 2, k1))
    k3 = f(add(s, dt / 2, k2))
    k4 = f(add(s, dt, k3))
    return add(s, dt / 6, add(add(add(k1, 2, k2), 2, k3), 1, k4))

@partial(jax.jit, static_argnums=(0, 1))
def scanned(f, steps):
    return lax.scan(lambda s, _: (rk4(f, s, 0.005), jnp.stack(s)), (1.0, 1.0, 1.0), length=steps)[1]

def trajectory(f, steps):
    return np.asarray(scanned(f, steps))
