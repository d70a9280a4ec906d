# The slices become loops over a transposed copy, with `reassoc` and `contract`, and threads share the columns.
@njit(parallel=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def orthogonalise_rows(a):
    for k in range(len(a)):
        square = 0.0
        for i in range(a.shape[1]):
            square += a[k, i] * a[k, i]
        norm, unit = np.sqrt(square), a[k]
        for i in range(len(unit)):
            unit[i] /= norm
        for j in prange(k + 1, len(a)):
            along, row = 0.0, a[j]
            for i in range(len(unit)):
                along += unit[i] * row[i]
            for i in range(len(unit)):
                row[i] -= along * unit[i]
    return a

def orthogonalise(a):
    return orthogonalise_rows(a.T.copy()).T
