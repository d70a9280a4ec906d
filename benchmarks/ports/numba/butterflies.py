# The function is decorated, and threads share each stage's turns and blocks.
@njit(parallel=True, error_model="numpy")
def transform(a):
    n, j = len(a), 0
    for i in range(1, n):
        bit = n >> 1
        while j & bit:
            j ^= bit
            bit >>= 1
        j |= bit
        if i < j:
            a[i], a[j] = a[j], a[i]
    half, turns = 1, np.empty(n // 2, np.complex128)
    while half < n:
        for k in prange(half):
            turns[k] = np.exp(-1j * np.pi * k / half)
        for block in prange(n // (2 * half)):
            low, high = a[2 * half * block :], a[2 * half * block + half :]
            for k in range(half):
                even, odd = low[k], turns[k] * high[k]
                low[k], high[k] = even + odd, even - odd
        half *= 2
    return a
