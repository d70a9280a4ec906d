# The broadcast and the sum become loops with the filters' shape as constants, and threads share the images.
size, _, channels, count = filters.shape

@njit(parallel=True)
def convolve(images, filters):
    out = np.empty((len(images), 38, 38, count), np.float32)
    for image in prange(len(images)):
        total = np.empty(count, np.float32)
        for i in range(38):
            for j in range(38):
                for f in range(count):
                    total[f] = 0
                for di in range(size):
                    for dj in range(size):
                        for c in range(channels):
                            pixel = images[image, i + di, j + dj, c]
                            for f in range(count):
                                total[f] += pixel * filters[di, dj, c, f]
                for f in range(count):
                    out[image, i, j, f] = total[f]
    return out
