# JAX has no growing slices, so the vectors keep their full length, padded with zeros, and are held both ways round.
@jax.jit
def coefficients(lags):
    def extend(k, state):
        found, backwards, error = state
        reflection = (lags[k] - backwards @ lags) / error
        found, backwards = found - reflection * backwards, backwards - reflection * found
        backwards = jnp.concatenate([reflection[None], backwards[:-1]])
        return found.at[k].set(reflection), backwards, error * (1 - reflection * reflection)

    return lax.fori_loop(0, len(lags), extend, (jnp.zeros_like(lags), jnp.zeros_like(lags), 1.0))[0]
