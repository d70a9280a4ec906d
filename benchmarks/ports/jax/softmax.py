# `np` becomes `jnp`, and the loop `fori_loop`.
scores, np = jnp.asarray(scores), jnp

@partial(jax.jit, static_argnums=1)
def sharpen(x, rounds):
    return lax.fori_loop(0, rounds, lambda _, x: 100 * softmax(x), x)[:, 0]
