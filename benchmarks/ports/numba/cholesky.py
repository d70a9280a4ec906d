# The dot products become loops, with `reassoc` and `contract`.
@njit(fastmath={"reassoc", "contract"}, error_model="numpy")
def factor(a):
    for i in range(len(a)):
        for j in range(i + 1):
            total = 0.0
            for k in range(j):
                total += a[i, k] * a[j, k]
            a[i, j] = (a[i, j] - total) / a[j, j] if j < i else np.sqrt(a[i, i] - total)
    return a
