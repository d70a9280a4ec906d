# The loop becomes `fori_loop`.
@jax.jit
def shortest_paths(points):
    gaps = jnp.sqrt(((points[:, None, :] - points[None, :, :]) ** 2).sum(axis=2))
    paths = jnp.where(gaps < 0.2, gaps, 1e9)
    return lax.fori_loop(0, len(paths), lambda k, paths: jnp.minimum(paths, paths[:, k, None] + paths[k]), paths)
