# The slices become loops, with unsigned indices, two buffers, and `reassoc` and `contract` for the dot product.
@njit(fastmath={"reassoc", "contract"})
def coefficients(lags):
    found, spare, error = np.zeros(len(lags)), np.zeros(len(lags)), 1.0
    for k in range(len(lags)):
        total = 0.0
        for i in range(k):
            total += found[i] * lags[np.uint64(k - 1 - i)]
        reflection = (lags[k] - total) / error
        for i in range(k):
            spare[i] = found[i] - reflection * found[np.uint64(k - 1 - i)]
        found, spare = spare, found
        found[k] = reflection
        error *= 1 - reflection * reflection
    return found
