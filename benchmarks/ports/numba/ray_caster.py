# Redesign: vectors and the scene's dicts become tuples, the loop a function, and threads share the rows.
balls = tuple((tuple(ball["centre"]), ball["radius"], tuple(ball["colour"])) for ball in scene)
dot = njit(lambda a, b: a[0] * b[0] + a[1] * b[1] + a[2] * b[2])
add = njit(lambda a, k, b: (a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]))

@njit(error_model="numpy")
def unit(v):
    norm = np.sqrt(dot(v, v))
    return v[0] / norm, v[1] / norm, v[2] / norm

@njit
def first_hit(origin, direction):
    distance, nearest = np.inf, -1
    for k, (centre, radius, _) in enumerate(balls):
        offset = add(centre, -1.0, origin)
        along = dot(offset, direction)
        gap = radius**2 - (dot(offset, offset) - along**2)
        if gap > 0 and along > 0 and along - np.sqrt(gap) < distance:
            distance, nearest = along - np.sqrt(gap), k
    return distance, nearest

@njit(parallel=True)
def render(image, xs, ys):
    for row in prange(len(ys)):
        eye, light = (0.0, 0.0, 0.0), unit((1.0, 1.0, -1.0))
        for col in range(len(xs)):
            ray = unit((xs[col], ys[row], 1.0))
            distance, nearest = first_hit(eye, ray)
            if nearest >= 0:
                centre, _, colour = balls[nearest]
                shade = max(dot(unit(add(add(eye, distance, ray), -1.0, centre)), light), 0.0)
                for k in range(3):
                    image[row, col, k] = min(max(colour[k] * shade + 0.05, 0.0), 1.0)
# %% timed
size = 280
image = np.zeros((size, size, 3))
render(image, np.linspace(-0.5, 0.5, size), np.linspace(0.5, -0.5, size))
print(hashlib.sha1(image.tobytes()).hexdigest())
