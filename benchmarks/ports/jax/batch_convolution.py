# The loops over positions become slices, one product for each offset in the filter; float32, as in the original.
@jax.jit
def convolve(images, filters):
    size = len(filters)
    windows = [images[:, i : i + 38, j : j + 38] for i in range(size) for j in range(size)]
    return jnp.concatenate(windows, axis=3) @ filters.reshape(-1, filters.shape[3])
