# Runs before every JAX port. Reading a result, by `tobytes`, `tolist` or `float`, waits for it.
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_enable_compilation_cache", False)
jax.devices()
