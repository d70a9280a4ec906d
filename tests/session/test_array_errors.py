"""Fused array code warns and raises as NumPy does, at the user's line, and leaves the same state behind."""

import pytest
from array_cells import assert_same_arrays, pairs

TINY, MEDIUM, THREADED = 3, 2_000, 100_000

# Each op of `step` can fail in its own way, and the stores show how far it got.
STEP = """
def step(a, b, total):
    total += a
    ratio = np.log(a) / b
    total *= np.where(b > 0, ratio * b * b, 1.0)
    total[1:] = a[1:] * a[:-1] - total[1:]
    total /= b
    return np.sum(total * b)
"""
LOOP = """
def run(bad_a, bad_b):
    global total, done
    a, b, total = np.linspace(1, 2, n), np.linspace(2, 3, n), np.ones(n)
    for done in range(9):
        a[n - 2] = bad_a if done == 7 else 1.5
        b[n - 2] = bad_b if done == 7 else 2.5
        last = step(a, b, total)
    return last
"""
STATEMENTS = """
def run(bad_a, bad_b):
    global total
    a, b, total = np.linspace(1, 2, n), np.linspace(2, 3, n), np.ones(n)
    a[n - 2], b[n - 2] = bad_a, bad_b
    return step(a, b, total)
"""
#: Nothing, two divisions by zero, an invalid logarithm, an overflow, an underflow, and a quiet NaN.
FAULTS = ["1.5, 2.5", "0.0, 2.5", "1.5, 0.0", "-1.0, 2.5", "1.5, 1e300", "1.5, 1e-300", "np.nan, 2.5"]
POLICIES = {
    "warn": "with np.errstate():",
    "raise": "with np.errstate(divide='raise', over='raise', invalid='raise'):",
    "ignore": "with np.errstate(all='ignore'):",
    "mixed": "with np.errstate(divide='ignore', over='raise', invalid='warn'):",
    "underflow": "with np.errstate(all='raise'):",
    "call": "with np.errstate(all='call', under='ignore', call=lambda kind, _: show(total) or print(kind)):",
    "filter": "with warnings.catch_warnings(action='error'):",
}
DRIVERS = {
    "threaded loop": (LOOP, THREADED),
    "loop": (LOOP, MEDIUM),
    "tiny loop": (LOOP, TINY),
    "statements": (STATEMENTS, MEDIUM),
    "threaded statements": (STATEMENTS, THREADED),
}


@pytest.mark.parametrize(("policy", "where"), pairs(POLICIES, DRIVERS))
def test_floating_point_errors_follow_the_policy(policy, where):
    driver, size = DRIVERS[where]
    cells = [f"n, done = {size}, None", STEP, driver, f"show(run({FAULTS[0]}))"]
    for fault in FAULTS:
        cells += [f"{POLICIES[policy]}\n    show(run({fault}))", "show(total); done"]
    assert_same_arrays(*cells)


def test_a_result_that_nothing_uses_still_warns():
    assert_same_arrays(
        """
        def work(a, b):
            unused = a / b + 1
            return np.where(b != 0, a / b, 0.0) * 2 + (np.sqrt(b - 1) > 0)
        """,
        "a, b = rng.random(5000), rng.random(5000) + 1",
        "show(work(a, b))",
        "b[-1] = 0\nshow(work(a, b))",
    )


SHAPE_ERRORS = [
    "c = a * 2 + b * 3",
    "c += np.sin(b) * 2",
    "c[1:] = b[1:] * b[1:] + 1",
    "np.multiply(b + 1, 2, out=c)",
    "c = np.where(a > 0.5, b * 2, 0)",
    "c = np.stack([a * 2, b + 1])[0]",
    "c = c * ((a + 1) @ (b + 1))",
]


@pytest.mark.parametrize(("statement", "size"), pairs(SHAPE_ERRORS, [MEDIUM, TINY]))
def test_a_shape_error_is_numpys_at_the_users_line(statement, size):
    ours = assert_same_arrays(
        f"""
        def combine(a, b, c):
            a += 1
            {statement}
            a *= 0.5
            return c
        """,
        f"a, c, good, bad = (rng.random({size} + extra) for extra in (0, 0, 0, 2))",
        "for i, b in enumerate([good] * 8 + [bad]):\n    c = combine(a, b, c)",
        "show(a, c); i",
    )
    ending = ours.observe("combine(a, bad, c)")[-1]
    assert ending.startswith("ValueError")
    assert "('<cell 2>', 'combine', 3)" in ending
