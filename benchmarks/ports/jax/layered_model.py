# Redesign: the layers become a list of pairs, and the loops scans that carry it.
def fit_one(layers, sample):
    outputs, target = [sample[0]], sample[1]
    for k, (w, b) in enumerate(layers):
        y = (outputs[-1][:, None] * w).sum(axis=0) + b
        outputs.append(jnp.tanh(y) if k < 2 else y)
    slope, updated = outputs[-1] - target, []
    for k, (w, b) in reversed(list(enumerate(layers))):
        slope = slope * (1 - outputs[k + 1] ** 2) if k < 2 else slope
        updated.insert(0, (w - 0.01 * jnp.outer(outputs[k], slope), b - 0.01 * slope))
        slope = (w * slope).sum(axis=1)
    return updated, jnp.sum((outputs[-1] - target) ** 2)

@jax.jit
def train(layers, samples):
    return lax.scan(lambda layers, _: lax.scan(fit_one, layers, samples), layers, length=200)[1][-1].sum()
# %% timed
rng = np.random.default_rng(8)
classes = rng.integers(0, 3, 150)
features, targets = rng.normal(size=(150, 4)) + classes[:, None], np.eye(3)[classes]
model = Model([Dense(rng, 4, 10), Dense(rng, 10, 10), Dense(rng, 10, 3, squash=False)])
print(float(train([(layer.w, layer.b) for layer in model.layers], (features, targets))))
