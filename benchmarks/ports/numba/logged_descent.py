# An epoch becomes a function; the history and the printing stay in Python.
sigmoid = njit(sigmoid, error_model="numpy")

@njit
def descend(xs, labels, w, b):
    loss = 0.0
    for x, y in zip(xs, labels):
        error = sigmoid(w * x + b) - y
        w -= 0.001 * error * x
        b -= 0.001 * error
        loss += error * error
    return w, b, loss
# %% timed
w = b = 0.0
history = []
for epoch in range(1500):
    w, b, loss = descend(xs, labels, w, b)
    history.append(loss / len(xs))
    if epoch % 500 == 0:
        print(f"epoch {epoch}: loss {history[-1]:.12f}")
print(repr(w), repr(b), len(history), repr(history[-1]))
