# Unsigned arithmetic halves by a shift, and the lengths go into an array so that threads can share the starts.
import numpy as np

@njit
def chain_length(start):
    n, length, one = np.uint64(start), 1, np.uint64(1)
    while n != one:
        n = np.uint64(3) * n + one if n & one else n >> one
        length += 1
    return length

@njit(parallel=True)
def longest_chain(limit):
    lengths = np.empty(limit - 1, np.int64)
    for k in prange(limit - 1):
        lengths[k] = chain_length(k + 1)
    best, best_start = 0, 0
    for start in range(1, limit):
        if lengths[start - 1] > best:
            best, best_start = lengths[start - 1], start
    return best_start, best
