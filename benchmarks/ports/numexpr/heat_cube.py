# The stencil becomes a string over named slices.
def diffuse(u, steps):
    v, mid = u.copy(), slice(1, -1)
    for _ in range(steps):
        here, a, b, c = u[mid, mid, mid], u[2:, mid, mid], u[:-2, mid, mid], u[mid, 2:, mid]
        d, e, f = u[mid, :-2, mid], u[mid, mid, 2:], u[mid, mid, :-2]
        evaluate("0.4 * here + 0.1 * (a + b + c + d + e + f)", out=v[mid, mid, mid])
        u, v = v, u
    return u
