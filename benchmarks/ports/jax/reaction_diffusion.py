# The loop becomes `fori_loop` over the interiors, which are padded for the stencil.
@partial(jax.jit, static_argnums=(0, 1))
def evolve(n, steps, feed=0.035, kill=0.06):
    V = jnp.full((n + 2, n + 2), 1e-3).at[n // 3 : n // 2, n // 3 : n // 2].set(0.25)

    def advance(_, grids):
        U, V = grids
        u, v = U[1:-1, 1:-1], V[1:-1, 1:-1]
        reaction = u * v * v
        u = u + (0.16 * laplacian(U) - reaction + feed * (1 - u))
        v = v + (0.08 * laplacian(V) + reaction - (feed + kill) * v)
        return jnp.pad(u, 1, constant_values=1.0), jnp.pad(v, 1, constant_values=1e-3)

    return lax.fori_loop(0, steps, advance, (jnp.ones((n + 2, n + 2)), V), unroll=2)[1]
