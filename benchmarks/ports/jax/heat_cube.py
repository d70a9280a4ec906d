# The loop becomes `fori_loop`, and the store a choice between the stencil and the faces.
@partial(jax.jit, static_argnums=1)
def diffuse(u, steps):
    def advance(u, v):
        return v.at[1:-1, 1:-1, 1:-1].set(0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (
            u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
        ))

    return lax.fori_loop(0, steps, lambda _, u: advance(u, u), u)
