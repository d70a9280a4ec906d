# %%
# A loop that looks native but overflows 64 bits on every iteration.
def next_state(state):
    return (state * 6364136223846793005 + 1442695040888963407) % 2**89
# %% timed
state = 1
for _ in range(4_000_000):
    state = next_state(state)
state
