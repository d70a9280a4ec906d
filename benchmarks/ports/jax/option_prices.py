# `np` becomes `jnp`, and the formula is decorated.
spot, strike, years = map(jnp.asarray, (spot, strike, years))
as_numpy, np = np.asarray, jnp
call_price = jax.jit(call_price)
# %% timed
prices = as_numpy(call_price(spot, strike, years))
print(prices[::1_000_003].tolist())
