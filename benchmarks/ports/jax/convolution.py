# The loops over positions become slices, and the windows' sums one product.
@jax.jit
def convolve(image, filters):
    size = filters.shape[1]
    rows, cols = len(image) - size + 1, image.shape[1] - size + 1
    windows = [image[i : i + rows, j : j + cols] for i in range(size) for j in range(size)]
    return jnp.concatenate(windows, axis=2) @ filters.reshape(len(filters), -1).T
