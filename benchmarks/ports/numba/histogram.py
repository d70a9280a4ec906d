# Each mask and its mean become one loop without branches, with `reassoc`, and threads share the rings.
@njit(parallel=True, fastmath={"reassoc"}, error_model="numpy")
def bin_points(xs, ys, weights, bins):
    table = np.zeros((bins, bins))
    for n in range(len(xs)):
        table[int(xs[n] * bins), int(ys[n] * bins)] += weights[n]
    radii = np.sqrt(xs * xs + ys * ys)
    for ring in prange(bins):
        total, count = 0.0, 0
        for n in range(len(radii)):
            inside = (radii[n] >= ring / bins) & (radii[n] < (ring + 1) / bins)
            total += weights[n] * inside
            count += inside
        table[ring, 0] = total / count
    return table
