# The slices become loops, and threads share the rows below the pivot.
@njit(parallel=True, error_model="numpy")
def eliminate(a):
    n = len(a)
    for k in range(n - 1):
        pivot = k
        for i in range(k + 1, n):
            if abs(a[i, k]) > abs(a[pivot, k]):
                pivot = i
        for j in range(n):
            a[k, j], a[pivot, j] = a[pivot, j], a[k, j]
        top = a[k, k:]
        for i in prange(k + 1, n):
            row = a[i, k:]
            factor = row[0] / top[0]
            for j in range(len(row)):
                row[j] -= factor * top[j]
    return a
