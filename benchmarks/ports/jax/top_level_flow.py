# The loop becomes a scan, and the stores a padding.
def advance(old, _):
    here = old[1:-1]
    u = here - dt / dx * here * (here - old[:-2]) + nu * dt / dx**2 * (old[2:] - 2 * here + old[:-2])
    u += nu * dt / dx**2 * (jnp.roll(here, 1, axis=1) - 2 * here + jnp.roll(here, -1, axis=1))
    u = jnp.pad(u, ((1, 1), (0, 0)), constant_values=1.0)
    return u, jnp.sum(jnp.abs(u - old)) / jnp.sum(jnp.abs(old))

flow = jax.jit(lambda u, steps: lax.scan(advance, u, length=steps), static_argnums=1)
# %% timed
u = np.ones((n, n))
u[10:20, 10:20] = 2
u, changes = map(np.asarray, flow(u, 20_000))
print(repr(changes[-1]), hashlib.sha1(u.tobytes()).hexdigest())
