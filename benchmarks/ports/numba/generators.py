# Redesign: the generators become loops, the set and the list arrays, and Numba's own generator continues Python's stream.
import numpy as np

@njit
def count_waits(trials, sides=6):
    waits, seen = np.empty(trials, np.int64), np.empty(sides + 1, np.bool_)
    for trial in range(trials):
        seen[:], count, distinct = False, 0, 0
        while distinct < sides:
            face = random.randint(1, sides)
            count, distinct, seen[face] = count + 1, distinct + (not seen[face]), True
        waits[trial] = count
    return waits

@njit
def shared_birthday(days):
    for i in range(len(days)):
        days[i] = random.randrange(365)
    for i in range(len(days)):
        for j in range(i):
            if days[i] == days[j]:
                return True
    return False

@njit
def count_shared(trials, people):
    days, total = np.empty(people, np.int64), 0
    for _ in range(trials):
        total += shared_birthday(days)
    return total
# %% timed
random.seed(13)
with shared_stream(random):
    waits, shared = Counter(count_waits(80_000).tolist()), count_shared(30_000, 23)
print(waits.most_common(2), shared, random.random())
