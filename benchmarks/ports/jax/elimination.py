# JAX has no shrinking slices, so a step updates the whole matrix under a mask.
@jax.jit
def eliminate(a):
    index = jnp.arange(len(a))

    def step(k, a):
        pivot = jnp.argmax(jnp.where(index >= k, jnp.abs(a[:, k]), -1))
        top, row = a[pivot], a[k]
        a = a.at[pivot].set(row).at[k].set(top)
        return a - jnp.where(index > k, a[:, k] / top[k], 0)[:, None] * jnp.where(index >= k, top, 0)

    return lax.fori_loop(0, len(a) - 1, step, a)
