# %%
# Three hundred different cells, each too short to be worth compiling.
import numpy as np

serial = 0
# %% timed
for _ in range(300):
    serial += 1
    get_ipython().run_cell(
        f"def f{serial}(x):\n    return x * {serial} + 1\n"
        f"a = np.arange(50.0) * {serial}\ns = 0\nfor k in range(2000):\n    s += f{serial}(k) + a[k % 50]\n"
    )
s
