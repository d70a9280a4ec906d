# Redesign: the environment's method and the loop become functions, and the reductions over a row become one loop.
moves = tuple(Corridor.moves)

@njit
def step(size, state, action):
    dr, dc = moves[action]
    row = min(max(state[0] + dr, 0), size - 1)
    col = min(max(state[1] + dc, 0), size - 1)
    done = (row, col) == (size - 1, size - 1)
    return (row, col), (0.0 if done else -1.0), done

@njit(inline="always")
def greedy(q, state):
    best = 0
    for action in range(1, 4):
        if q[state[0], state[1], action] > q[state[0], state[1], best]:
            best = action
    return best

@njit
def learn(q, rng, size):
    lengths = np.empty(7000, np.int64)
    for episode in range(7000):
        state, done, length = (0, 0), False, 0
        while not done:
            action = rng.integers(0, 4) if rng.random() < 0.1 else greedy(q, state)
            after, reward, done = step(size, state, action)
            here = (state[0], state[1], action)
            q[here] += 0.5 * (reward + 0.99 * q[after[0], after[1], greedy(q, after)] - q[here])
            state, length = after, length + 1
        lengths[episode] = length
    return lengths
# %% timed
rng, q = np.random.default_rng(10), np.zeros((12, 12, 4))
print(learn(q, rng, 12).sum(), repr(q[0, 0].max()), rng.random())
