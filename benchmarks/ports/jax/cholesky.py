# JAX has no growing slices, so the loops are interchanged, and a column's dot products are one masked product.
@jax.jit
def factor(a):
    index = jnp.arange(len(a))

    def column(j, a):
        rest = a[:, j] - a @ jnp.where(index < j, a[j], 0)
        root = jnp.sqrt(rest[j])
        return a.at[:, j].set(jnp.where(index > j, rest / root, jnp.where(index == j, root, a[:, j])))

    return lax.fori_loop(0, len(a), column, a)
