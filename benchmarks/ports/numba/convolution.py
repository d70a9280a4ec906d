# A window's sum becomes loops over rows of constant length, with `reassoc` and `contract`; threads share the rows.
size, channels = filters.shape[2:]

@njit(parallel=True, fastmath={"reassoc", "contract"})
def slide(rows, filters, out):
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            for f in range(len(filters)):
                total = 0.0
                for di in range(size):
                    for k in range(size * channels):
                        total += rows[i + di, np.uint64(j * channels + k)] * filters[f, di, k]
                out[i, j, f] = total
    return out

def convolve(image, filters):
    out = np.empty((len(image) - size + 1, image.shape[1] - size + 1, len(filters)))
    return slide(image.reshape(len(image), -1), filters.reshape(len(filters), size, -1), out)
