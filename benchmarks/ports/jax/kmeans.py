# The loop becomes `fori_loop`, the sum over four coordinates is unrolled, and the masks become a product.
points = jnp.asarray(points)

def nearest(points, centres):
    return sum((points[:, None, d] - centres[None, :, d]) ** 2 for d in range(4)).argmin(axis=1)

@partial(jax.jit, static_argnums=(1, 2))
def kmeans(points, k, rounds):
    def improve(_, centres):
        members = (nearest(points, centres) == jnp.arange(k)[:, None]).astype(float)
        return members @ points / members.sum(axis=1, keepdims=True)

    return lax.fori_loop(0, rounds, improve, points[:k])
