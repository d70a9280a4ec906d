# The products are loops of constant length into buffers; the 2 by 2 inverse is written out.
@njit(inline="always")
def multiply(out, a, b, rows, inner, cols):
    for i in range(rows):
        for j in range(cols):
            total = 0.0
            for k in range(inner):
                total += a[i, k] * b[k, j]
            out[i, j] = total

@njit(error_model="numpy")
def follow(measurements, F, H, Q, R):
    x, P = np.zeros((4, 1)), np.eye(4)
    ahead, seen, S, inverse = np.empty((4, 1)), np.empty((2, 1)), np.empty((2, 2)), np.empty((2, 2))
    square, prior, PH, gain = np.empty((4, 4)), np.empty((4, 4)), np.empty((4, 2)), np.empty((4, 2))
    Ft, Ht = F.T, H.T
    for z in measurements:
        multiply(ahead, F, x, 4, 4, 1)
        multiply(square, F, P, 4, 4, 4)
        multiply(prior, square, Ft, 4, 4, 4)
        for i in range(4):
            for j in range(4):
                prior[i, j] += Q[i, j]
        multiply(PH, prior, Ht, 4, 4, 2)
        multiply(S, H, PH, 2, 4, 2)
        a, b, c, d = S[0, 0] + R[0, 0], S[0, 1] + R[0, 1], S[1, 0] + R[1, 0], S[1, 1] + R[1, 1]
        scale = 1 / (a * d - b * c)
        inverse[0, 0], inverse[0, 1], inverse[1, 0], inverse[1, 1] = d * scale, -b * scale, -c * scale, a * scale
        multiply(gain, PH, inverse, 4, 2, 2)
        multiply(seen, H, ahead, 2, 4, 1)
        multiply(square, gain, H, 4, 2, 4)
        for i in range(4):
            x[i, 0] = ahead[i, 0] + gain[i, 0] * (z[0] - seen[0, 0]) + gain[i, 1] * (z[1] - seen[1, 0])
            for j in range(4):
                square[i, j] = (i == j) - square[i, j]
        multiply(P, square, prior, 4, 4, 4)
    return x[:, 0]
# %% timed
print(follow(measurements, F, H, Q, R).tolist())
