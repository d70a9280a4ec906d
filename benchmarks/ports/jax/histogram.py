# The loop over elements becomes a scatter, and the loop over rings a `map`.
xs, ys, weights = map(jnp.asarray, (xs, ys, weights))

@partial(jax.jit, static_argnums=3)
def bin_points(xs, ys, weights, bins):
    table = jnp.zeros((bins, bins)).at[(xs * bins).astype(int), (ys * bins).astype(int)].add(weights)
    radii = jnp.sqrt(xs * xs + ys * ys)

    def ring_mean(ring):
        inside = (radii >= ring / bins) & (radii < (ring + 1) / bins)
        total, count = lax.reduce((jnp.where(inside, weights, 0), inside * 1.0), (0.0, 0.0), lambda a, b: (a[0] + b[0], a[1] + b[1]), (0,))
        return total / count

    return table.at[:, 0].set(lax.map(ring_mean, jnp.arange(bins)))
