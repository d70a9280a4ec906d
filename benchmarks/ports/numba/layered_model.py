# Redesign: a layer becomes a named tuple of buffers, its methods loops that fill them, and the update rule is written in.
from collections import namedtuple

Dense = namedtuple("Dense", "w b y dw db dx squash")

def dense(rng, inputs, outputs, squash=True):
    w = rng.normal(size=(inputs, outputs)) * 0.5
    return Dense(w, np.zeros(outputs), np.empty(outputs), np.empty_like(w), np.empty(outputs), np.empty(inputs), squash)

@njit(inline="always")
def forward(layer, x):
    for j in range(len(layer.y)):
        total = 0.0
        for i in range(len(x)):
            total += x[i] * layer.w[i, j]
        layer.y[j] = np.tanh(total + layer.b[j]) if layer.squash else total + layer.b[j]

@njit(inline="always")
def backward(layer, x, slope):
    for j in range(len(slope)):
        layer.db[j] = slope[j] * (1 - layer.y[j] ** 2) if layer.squash else slope[j]
    for i in range(len(x)):
        total = 0.0
        for j in range(len(slope)):
            layer.dw[i, j] = x[i] * layer.db[j]
            total += layer.w[i, j] * layer.db[j]
        layer.dx[i] = total

@njit(inline="always")
def update(layer):
    for j in range(len(layer.b)):
        layer.b[j] -= 0.01 * layer.db[j]
    for i in range(len(layer.w)):
        for j in range(len(layer.b)):
            layer.w[i, j] -= 0.01 * layer.dw[i, j]

@njit
def train(first, second, last, features, targets):
    slope = np.empty(targets.shape[1])
    for epoch in range(200):
        loss = 0.0
        for x, target in zip(features, targets):
            forward(first, x), forward(second, first.y), forward(last, second.y)
            for j in range(len(slope)):
                slope[j] = last.y[j] - target[j]
                loss += slope[j] ** 2
            backward(last, second.y, slope), backward(second, first.y, last.dx), backward(first, x, second.dx)
            update(first), update(second), update(last)
    return loss
# %% timed
rng = np.random.default_rng(8)
classes = rng.integers(0, 3, 150)
features, targets = rng.normal(size=(150, 4)) + classes[:, None], np.eye(3)[classes]
print(train(dense(rng, 4, 10), dense(rng, 10, 10), dense(rng, 10, 3, squash=False), features, targets))
