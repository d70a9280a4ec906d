# Redesign: Vec becomes a named tuple with overloaded operators, the balls a record array, and threads share the balls.
import operator
from collections import namedtuple

import numpy as np
from numba import types
from numba.extending import overload

Vec = namedtuple("Vec", "x y")
Ball = np.dtype([("x", "f8"), ("y", "f8"), ("vx", "f8"), ("vy", "f8"), ("bounces", "i8")])

@overload(operator.mul)
def scale(v, k):
    if isinstance(v, types.NamedUniTuple):
        return lambda v, k: Vec(v.x * k, v.y * k)

@njit
def add(a, b):
    return Vec(a.x + b.x, a.y + b.y)

@njit
def step(ball, gravity, dt):
    vel = add(Vec(ball.vx, ball.vy), gravity * dt)
    ball.x, ball.y = add(Vec(ball.x, ball.y), vel * dt)
    ball.vx, ball.vy = vel
    if ball.y < 0 and ball.vy < 0:
        ball.vy *= -0.9
        ball.bounces += 1

@njit(parallel=True)
def simulate(balls, gravity):
    for half in prange(2):
        for _ in range(10_000):
            for k in range(half * len(balls) // 2, (half + 1) * len(balls) // 2):
                step(balls[k], gravity, 0.002)
# %% timed
balls = np.array([(0.0, 1.0 + k, 0.1 * k, 0.0, 0) for k in range(100)], Ball)
simulate(balls, Vec(0.0, -9.81))
print(balls["bounces"].sum(), Vec(balls[-1]["x"], balls[-1]["y"]))
