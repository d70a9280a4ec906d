# The loop becomes a scan, the tiny products sums that fuse, and the 2 by 2 inverse is written out.
def times(a, b):
    return (a[:, :, None] * b[None]).sum(axis=1)

def update(state, z):
    x, P = state
    x = times(F, x)
    P = times(times(F, P), F.T) + Q
    PH = times(P, H.T)
    (a, b), (c, d) = times(H, PH) + R
    gain = times(PH, jnp.array([[d, -b], [-c, a]]) / (a * d - b * c))
    return (x + times(gain, z[:, None] - times(H, x)), times(jnp.eye(4) - times(gain, H), P)), None

@jax.jit
def track(measurements):
    return lax.scan(update, (jnp.zeros((4, 1)), jnp.eye(4)), measurements)[0][0][:, 0]
