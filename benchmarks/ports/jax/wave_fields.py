# The loop becomes `fori_loop`, and the stores padded differences.
@partial(jax.jit, static_argnums=1)
def propagate(h, steps):
    def advance(t, fields):
        h, ex, ey = fields
        ey = (ey - jnp.pad(0.5 * (h[1:, :] - h[:-1, :]), ((1, 0), (0, 0)))).at[0].set(t)
        ex -= jnp.pad(0.5 * (h[:, 1:] - h[:, :-1]), ((0, 0), (1, 0)))
        h -= jnp.pad(0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]), (0, 1))
        return h, ex, ey

    return lax.fori_loop(0, steps, advance, (h, jnp.zeros_like(h), jnp.zeros_like(h)))[0]
