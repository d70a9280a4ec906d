# JAX has no slices of varying length, so the rows become a sorted `segment_sum`.
starts, columns, values = map(jnp.asarray, (starts, columns, values))

@partial(jax.jit, static_argnums=3)
def iterate(starts, columns, values, rounds):
    n = len(starts) - 1
    rows = jnp.repeat(jnp.arange(n), jnp.diff(starts), total_repeat_length=len(values))

    def improve(_, x):
        terms = values * x.at[columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
        y = jax.ops.segment_sum(terms, rows, n, indices_are_sorted=True, mode="promise_in_bounds")
        return y / y.max()

    return lax.fori_loop(0, rounds, improve, jnp.ones(n))
