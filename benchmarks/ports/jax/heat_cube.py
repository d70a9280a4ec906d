# The loop becomes `fori_loop`, and the store a padding that is added to the faces.
@partial(jax.jit, static_argnums=1)
def diffuse(u, steps):
    faces = u.at[1:-1, 1:-1, 1:-1].set(0)

    def advance(_, u):
        return faces + jnp.pad(0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (
            u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
        ), 1)

    return lax.fori_loop(0, steps, advance, u, unroll=2)
