# The reductions and the broadcasts become loops over a row, in place, and threads share the rows.
@njit(parallel=True, error_model="numpy")
def scaled_softmax(x, out):
    for i in prange(len(x)):
        row, raised, top, total = x[i], out[i], -np.inf, 0.0
        for j in range(len(row)):
            top = max(top, row[j])
        for j in range(len(row)):
            raised[j] = np.exp(row[j] - top)
            total += raised[j]
        for j in range(len(row)):
            raised[j] = 100 * (raised[j] / total)
    return out

def sharpen(x, rounds):
    out = np.empty_like(x)
    for _ in range(rounds):
        x = scaled_softmax(x, out)
    return x[:, 0].copy()
