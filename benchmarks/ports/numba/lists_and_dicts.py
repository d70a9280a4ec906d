# The lists become arrays, the dict a typed one, and Numba's own generator continues Python's stream.
import numpy as np

@njit
def knapsack(items, capacity):
    best = np.zeros((len(items) + 1, capacity + 1), np.int64)
    for i, (weight, value) in enumerate(items, 1):
        for room in range(capacity + 1):
            best[i, room] = best[i - 1, room]
            if weight <= room:
                best[i, room] = max(best[i, room], best[i - 1, room - weight] + value)
    return best[-1, -1]

@njit
def visits(steps):
    x = y = 0
    seen = {(0, 0): 0}
    for _ in range(steps):
        dx, dy = ((0, 1), (1, 0), (0, -1), (-1, 0))[random.randrange(4)]
        x, y = (x + dx) % 60, (y + dy) % 60
        seen[x, y] = seen.get((x, y), 0) + 1
    return sum([count * count for count in seen.values()])
# %% timed
random.seed(9)
items = [(random.randint(1, 60), random.randint(1, 100)) for _ in range(600)]
with shared_stream(random):
    squares = visits(600_000)
print(knapsack(np.array(items), 5000), squares, random.random())
