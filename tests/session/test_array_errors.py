"""Fused array code warns and raises as NumPy does, at the user's line, and leaves the same state behind."""

import pytest
from array_cells import assert_same_arrays, pairs

TINY, SHORT, MEDIUM, THREADED = 3, 300, 2_000, 100_000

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
    "log": "class Log:\n    def write(self, text): show(total), print(text)\n"
    "with np.errstate(all='log', under='ignore', call=Log()):",
    "filter": "with warnings.catch_warnings(action='error'):",
}
DRIVERS = {
    "threaded loop": (LOOP, THREADED),
    "loop": (LOOP, MEDIUM),
    "short loop": (LOOP, SHORT),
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


SWEEP = """
def sweep(old, new, bad):
    for i in range(9):
        new[1:-1] = (old[2:] + old[:-2]) * 0.25 + old[1:-1] * old[1:-1] * 1e-9
        old[-5] = bad if i == 7 else 1.5
"""
WATCHING = {
    **POLICIES,
    "hook": "with warnings.catch_warnings():\n    warnings.showwarning = lambda *_: show(m)",
    "category": "with warnings.catch_warnings(action='error', category=Warning):",
}


@pytest.mark.parametrize("policy", WATCHING)
def test_a_store_with_no_backup_is_only_for_warnings_that_cannot_look(policy):
    fresh = "m = rng.random((2, 2000))\n"
    calls = ["m[0], m[1], 2.0", "m[0], m[1], 1e300", "m[0], m[0], 1e300", "m[0, 1:], m[0, :-1], 1e300"]
    cells = [f"{fresh}{WATCHING[policy]}\n    sweep({call})" for call in calls]
    ours = assert_same_arrays(
        SWEEP, f"{fresh}sweep({calls[0]})", *(x for cell in cells for x in (cell, "show(m)"))
    )
    assert any(region.program.lacks_backups and region.entries for region in ours.regions)


@pytest.mark.parametrize("scale", ["new[5]", "new.max()", "(kept := new + 1)[5]", "new[5] if i else 0.0"])
def test_what_was_read_of_a_target_is_read_again_unchanged(scale):
    assert_same_arrays(
        "old, new = rng.random((2, 2000))",
        f"for i in range(9):\n old[9] = 1e300 if i == 7 else 1\n x = {scale}\n new[:] = old * old + x",
        "show(new, x)",
    )


@pytest.mark.parametrize("policy", ["warn", "raise", "log"])
def test_a_copy_that_was_taken_before_a_store_is_not_taken_again(policy):
    loop = """
    def advance(bad):
        for i in range(9):
            total[5, 5] = bad if i == 7 else 1.5
            old = total.copy()
            total[1:-1] = old[1:-1] * old[1:-1] * 1e-3 + (old[2:] - old[1:-1]) * 0.25
    """
    ours = assert_same_arrays(
        loop,
        "total = rng.random((40, 50))\nadvance(2.0)",
        f"{POLICIES[policy]}\n    advance(1e300)",
        "show(total)",
    )
    assert any(region.program.lacks_backups and region.entries for region in ours.regions)


def test_a_log_dies_with_its_error_state():
    assert_same_arrays(
        """
        class Log:
            def write(self, message): pass
            def __del__(self): print('closed')
        def total(a):
            t = 0.0
            for i in range(5):
                t += a.sum()
            return t
        total(np.ones(50))
        with np.errstate(all='log', call=Log()):
            total(np.ones(50))
        print('after')
        """
    )
