# %%
# Python integers only: floor division, remainder, a tuple result.
def chain_length(n):
    length = 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        length += 1
    return length
# %%
def longest_chain(limit):
    best, best_start = 0, 0
    for start in range(1, limit):
        length = chain_length(start)
        if length > best:
            best, best_start = length, start
    return best_start, best
# %% timed
longest_chain(200_000)
