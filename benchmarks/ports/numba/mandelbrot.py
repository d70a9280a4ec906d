# The functions are decorated, and threads share the rows.
escape_time = njit(escape_time)

@njit(parallel=True, error_model="numpy")
def render(size):
    image = np.empty((size, size), dtype=np.int32)
    for row in prange(size):
        for col in range(size):
            image[row, col] = escape_time(complex(-2 + 3 * col / size, -1.5 + 3 * row / size))
    return image
