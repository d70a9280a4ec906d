# The broadcast and the masks become loops with the dimension as a constant, and threads share points and centres.
dimensions = points.shape[1]

@njit(parallel=True, error_model="numpy")
def improve(points, centres, labels):
    for i in prange(len(points)):
        least, label = np.inf, 0
        for j in range(len(centres)):
            distance = 0.0
            for d in range(dimensions):
                distance += (points[i, d] - centres[j, d]) ** 2
            if distance < least:
                least, label = distance, j
        labels[i] = label
    for j in prange(len(centres)):
        total, members = np.zeros(dimensions), 0
        for i in range(len(points)):
            if labels[i] == j:
                members += 1
                for d in range(dimensions):
                    total[d] += points[i, d]
        for d in range(dimensions):
            centres[j, d] = total[d] / members

def kmeans(points, k, rounds):
    centres, labels = points[:k].copy(), np.empty(len(points), np.int64)
    for _ in range(rounds):
        improve(points, centres, labels)
    return centres
