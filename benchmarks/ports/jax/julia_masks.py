# The loop becomes `fori_loop` over real and imaginary parts, and the masks `where` on the squared modulus.
@partial(jax.jit, static_argnums=2)
def escape_counts(z, c, limit):
    def sweep(n, state):
        x, y, counts = state
        alive = x * x + y * y < 4
        x, y = jnp.where(alive, x * x - y * y + c.real, x), jnp.where(alive, 2 * x * y + c.imag, y)
        return x, y, jnp.where(alive, n, counts)

    return lax.fori_loop(0, limit, sweep, (z.real, z.imag, jnp.zeros(z.shape, int)))[2]
