# The broadcast and the outer sum become loops that update in place, and threads share the rows.
@njit(parallel=True)
def shortest_paths(points):
    n = len(points)
    paths, through = np.empty((n, n)), np.empty(n)
    for i in prange(n):
        for j in range(n):
            square = 0.0
            for d in range(3):
                square += (points[i, d] - points[j, d]) ** 2
            gap = np.sqrt(square)
            paths[i, j] = gap if gap < 0.2 else 1e9
    for k in range(n):
        for j in range(n):
            through[j] = paths[k, j]
        for i in prange(n):
            first = paths[i, k]
            for j in range(n):
                paths[i, j] = min(paths[i, j], first + through[j])
    return paths
