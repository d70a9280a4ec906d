# JAX has no shrinking slices, so a step updates every column of a transposed copy under a mask.
@jax.jit
def orthogonalise(a):
    index = jnp.arange(a.shape[1])

    def step(k, a):
        unit = a[k] / jnp.sqrt(a[k] @ a[k])
        return (a - jnp.where(index > k, a @ unit, 0)[:, None] * unit).at[k].set(unit)

    return lax.fori_loop(0, len(index), step, a.T).T
