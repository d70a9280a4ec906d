# The sweeps become scans, inside `fori_loop`.
def solve_lines(u, r):
    def down(before, row):
        pivot = 1 + 2 * r + r * before[0]
        return ((-r / pivot, (row + r * before[1]) / pivot),) * 2

    def up(below, pair):
        return (pair[1] - pair[0] * below,) * 2

    zeros = jnp.zeros(u.shape[1])
    return lax.scan(up, zeros, lax.scan(down, (zeros, zeros), u)[1], reverse=True)[1]

@partial(jax.jit, static_argnums=1)
def diffuse(u, steps):
    return lax.fori_loop(0, steps, lambda _, u: solve_lines(solve_lines(u, 0.3).T, 0.3).T, u)
