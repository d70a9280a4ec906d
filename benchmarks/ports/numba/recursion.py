# The two functions become one, since Numba types only self-recursion, and threads share the first row.
@njit
def queens(n, row, columns, rising, falling):
    if row == n:
        return 1
    total = 0
    for col in range(n):
        c, r, f = 1 << col, 1 << (row + col), 1 << (row - col + n)
        if not (columns & c or rising & r or falling & f):
            total += queens(n, row + 1, columns | c, rising | r, falling | f)
    return total

@njit(parallel=True)
def solutions(n):
    total = 0
    for col in prange(n):
        total += queens(n, 1, 1 << col, 1 << col, 1 << (n - col))
    return total
# %% timed
solutions(12)
