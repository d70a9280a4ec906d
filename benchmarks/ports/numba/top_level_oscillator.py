# The loop becomes a function, which carries the state in scalars.
force = njit(force)

@njit
def oscillate(x, v):
    here, speed, crossings = x[0], v[0], 0
    for i in range(steps - 1):
        speed += dt * force(here, speed)
        there = here + dt * speed
        crossings += here * there < 0
        x[i + 1], v[i + 1], here = there, speed, there
    return i, crossings
# %% timed
x = np.zeros(steps)
v = np.zeros(steps)
x[0] = 1
i, crossings = oscillate(x, v)
print(i, crossings, repr(x[-1]), repr(v[-1]))
