# The broadcast and the sum become loops with the filters' shape as constants, and threads share the images.
size, _, channels, count = filters.shape

@njit(parallel=True)
def convolve(images, filters):
    out = np.empty((len(images), 38, 38, count), np.float32)
    for image in prange(len(images)):
        for i in range(38):
            for j in range(38):
                for f in range(count):
                    total = np.float32(0)
                    for di in range(size):
                        for dj in range(size):
                            for c in range(channels):
                                total += images[image, i + di, j + dj, c] * filters[di, dj, c, f]
                    out[image, i, j, f] = total
    return out
