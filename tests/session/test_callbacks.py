"""Functions that a library calls, which reach native code through their vectorcall slots."""

import cProfile
import signal
import sys
import threading
import time
import warnings
from fractions import Fraction

import pytest

from cellgraph.compiler.native import layout
from cellgraph.session import codegen, crossing, plans, redirection, report, tiering
from cellgraph.session.background import BACKGROUND
from cellgraph.session.region import Region
from cellgraph.session.stand_ins import CHANNEL
from support import Notebook, assert_same_as_cpython

POLYNOMIAL = """
    scale = 2
    def polynomial(x):
        total = 0
        for k in range(40):
            total = (total * x + k * scale) % 1009
        return total
    """


def whole_calls(notebook):
    spots = report.describe(notebook.session)["spots"]
    return {spot["name"]: spot for spot in spots if spot["kind"] == "function"}


def entries(notebook, name):
    return sum(region["entries"] for region in whole_calls(notebook)[name]["regions"])


def run_until(notebook, cell, condition):
    """`auto` mode goes by the clock, so the cell is made to run for as long as it takes."""
    deadline = time.monotonic() + 60
    notebook.namespace["going"] = lambda: not condition() and time.monotonic() < deadline
    notebook.run(cell)
    assert condition()


def is_native(notebook, name):
    return lambda: name in whole_calls(notebook) and entries(notebook, name) > 200


CALLERS = {
    "map": "[*map(polynomial, range(50))]",
    "sorted": "sorted(range(50), key=polynomial)",
    "keywords": "from functools import partial\npartial(polynomial, x=1)(), partial(polynomial, x=2)()",
    "quad": "from scipy.integrate import quad\nquad(polynomial, 0.0, 0.25)",
    "brentq": "from scipy.optimize import brentq\nscale = 0\nbrentq(polynomial, 0, 1)",
}


@pytest.mark.parametrize("cell", CALLERS.values(), ids=CALLERS)
def test_a_library_calls_native_code(cell):
    assert entries(assert_same_as_cpython(POLYNOMIAL, cell, fully_native=True), "polynomial")


def test_a_solver_keeps_the_arrays_that_it_is_given():
    notebook = assert_same_as_cpython(
        """
        import numpy as np
        from scipy.integrate import odeint
        from scipy.optimize import curve_fit
        def lorenz(state, t, sigma, rho=28.0):
            x, y, z = state
            return np.array([sigma * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])
        def model(x, *terms):
            return terms[0] * np.exp(-terms[1] * x) + terms[2]
        x = np.linspace(0, 4, 50)
        """,
        "odeint(lorenz, [1.0, 1.0, 1.0], x, args=(10.0,)).tolist()",
        "curve_fit(model, x, 2.5 * np.exp(-1.3 * x) + np.sin(9 * x) / 9, p0=[1, 1, 1])[0].tolist()",
    )
    assert entries(notebook, "lorenz") > 100
    assert entries(notebook, "model") > 10


def test_most_calls_run_no_python_of_the_sessions(monkeypatch):
    notebook, resolved, resolve = Notebook(), [], Region.resolve
    monkeypatch.setattr(Region, "resolve", lambda *given: resolved.append(None) or resolve(*given))
    notebook.run("""
        import math
        import numpy as np
        class Settings:
            gain = 1.5
            def boost(self, x):
                return x * self.gain
        def make(offset):
            def inner(x, by=2, *, settings=Settings()):
                global calls
                calls += 1
                return settings.boost(math.sqrt(x) * by + offset + table[x % 3]) + abs(x)
            return inner
        calls, table, shifted = 0, np.arange(3.0), make(0.5)
        """)
    notebook.run("results = [*map(shifted, range(20_000))]")
    assert notebook["calls"] == 20_000 > entries(notebook, "make.<locals>.inner") > 19_990
    assert len(resolved) < 1000


def test_whatever_changes_between_calls_is_seen():
    assert_same_as_cpython(
        """
        import builtins, math, operator
        def helper(x, by=2):
            return abs(x) * by
        def f(x, offset=1):
            return helper(x) * scale + math.floor(x / 2) + offset
        def changes():
            global scale, helper, abs
            yield
            scale = 4
            yield
            scale = 0.5
            yield
            helper.__defaults__ = (7,)
            yield
            f.__defaults__ = (-1,)
            yield
            abs = operator.neg
            yield
            del abs
            yield
            helper.__code__ = (lambda x, by: x - by).__code__
            yield
            helper = math.exp
            yield
            f.__code__ = (lambda x, offset: "new").__code__
            yield
        def items():
            for _ in changes():
                yield from range(-2, 3)
        scale = 3
        [*map(f, items())]
        """
    )


def test_arguments_that_do_not_fit_get_cpythons_own_error():
    assert_same_as_cpython(
        POLYNOMIAL,
        "[*map(polynomial, range(9))]",
        "[*map(polynomial, range(9), range(9))]",
        "polynomial(y=1)",
        "polynomial(*5)",
        "polynomial(**{'x': 1}, x=2)",
        "[*map(polynomial, [1, 2, None])]",
    )


def test_errors_and_warnings_come_from_the_functions_own_frame():
    assert_same_as_cpython(
        """
        import sys
        import numpy as np
        def ratio(x):
            if x > 6:
                print(sys._getframe().f_code.co_name, sys._getframe(1).f_code.co_name)
            return np.float64(1) / (x - 5) + int("12345678"[x])
        """,
        "[*map(ratio, [7, 7, 0, 1, 5, 7, 7, 7, 7])]",
        "[*map(ratio, [7, 8])]",
        "with np.errstate(all='raise'):\n    [*map(ratio, range(8))]",
    )


def test_no_object_outlives_its_call():
    assert_same_as_cpython(
        """
        class Noisy:
            def __init__(self, name):
                self.name = name
            def __del__(self):
                print("gone", self.name)
        def use(thing):
            first = Noisy(thing.name + 0.25)
            second = Noisy(thing.name + 0.5)
            first = Noisy(thing.name + 0.75)
            return shared.name
        shared = Noisy(-1)
        for name in map(use, map(Noisy, range(6))):
            print(name)
            shared = Noisy(name - 1)
        del shared
        """
    )


def test_the_function_looks_as_it_did():
    notebook = Notebook()
    notebook.run(POLYNOMIAL)
    function = notebook["polynomial"]
    before = function.__code__, dict(vars(function)), type(function), sys.getrefcount(function)
    notebook.run("[*map(polynomial, range(9))] and None")
    assert entries(notebook, "polynomial")
    assert (function.__code__, vars(function), type(function), sys.getrefcount(function)) == before
    address = id(function)
    del function, notebook.namespace["polynomial"]
    assert address not in redirection.REDIRECTED


def test_a_profiler_sees_every_call():
    assert_same_as_cpython(
        POLYNOMIAL,
        """
        import cProfile, pstats
        [*map(polynomial, range(9))]
        with cProfile.Profile() as profile:
            [*map(polynomial, range(9))]
        pstats.Stats(profile).get_stats_profile().func_profiles["polynomial"].ncalls
        """,
    )


def test_a_profiler_sees_nothing_of_our_own_threads():
    done = []

    def job():
        done.append(True)

    BACKGROUND.wait()
    with cProfile.Profile() as profile:
        BACKGROUND.submit(job)
        BACKGROUND.wait()
    seen = {getattr(entry.code, "co_name", "") for entry in profile.getstats()}
    assert done
    assert seen & {"submit", "_work", "job"} == {"submit"}


def test_switching_off_restores_the_slot():
    notebook = Notebook()
    notebook.run(POLYNOMIAL + "[*map(polynomial, range(9))]")
    before, notebook.session.mode = entries(notebook, "polynomial"), "off"
    notebook.run("[*map(polynomial, range(9))]")
    assert (entries(notebook, "polynomial"), id(notebook["polynomial"]) in redirection.REDIRECTED) == (
        before,
        False,
    )


def test_entering_again_from_the_midst_of_our_own_code_still_meets_the_recursion_limit(monkeypatch):
    """As a signal handler or a finalizer can."""
    notebook = Notebook()
    notebook.run(POLYNOMIAL + "[*map(polynomial, range(9))]")
    assert entries(notebook, "polynomial") > 0
    remaining, lowers = [], notebook.session.lowers

    def interrupted(spot):
        remaining.append(layout.calls_remaining())
        if len(remaining) < 6:
            [*map(notebook["polynomial"], [Fraction(1, 2)])]
        return lowers(spot)

    monkeypatch.setattr(notebook.session, "lowers", interrupted)
    [*map(notebook["polynomial"], [Fraction(1, 2)])]
    assert remaining[:6] == sorted(remaining, reverse=True)[:6]
    assert len(remaining) >= 6


def test_a_signal_gets_in_while_only_c_and_native_code_run():
    notebook = Notebook()
    notebook.run("def square(x):\n    return x * x % 7")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    notebook.run("[*map(square, range(9))]")
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        ending = notebook.observe("-1 in map(square, range(3 * 10**9))")[-1]
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert ending == "KeyboardInterrupt() at [('<cell 3>', '<module>', 1)]"


def test_an_interrupt_may_come_before_the_frame_of_a_call_is_complete(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    notebook = Notebook()
    notebook.run(POLYNOMIAL)
    monkeypatch.setattr(plans, "shortcut_for", interrupted)
    ending = notebook.observe("[*map(polynomial, range(9))]")[-1]
    assert ending == "KeyboardInterrupt() at [('<cell 2>', '<module>', 1)]"


def test_an_interrupt_leaves_nothing_on_the_channel(monkeypatch):
    def interrupted(*details):
        CHANNEL.stack += arrange(*details)
        monkeypatch.undo()
        raise KeyboardInterrupt

    notebook, arrange = Notebook("interpret"), crossing.arrange
    monkeypatch.setattr(crossing, "arrange", interrupted)
    assert notebook.observe("for i in range(9):\n    repr(i)")[-1].startswith("KeyboardInterrupt")
    assert CHANNEL.stack == []


def interrupt_at_many_points(work):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for round_ in range(3000):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-6 * (20 + round_ % 97))
                work()
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                pass
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_interrupts_leave_the_recursion_limit_as_it_was(monkeypatch):
    notebook = Notebook()
    notebook.run(POLYNOMIAL + "[*map(polynomial, range(9))]")
    spot, before = notebook.session.call_spot(notebook["polynomial"]), layout.calls_remaining()
    monkeypatch.setattr(spot, "_call", lambda *_: (0,))
    interrupt_at_many_points(lambda: [*map(notebook["polynomial"], [Fraction(1, 2)] * 20)])
    assert layout.calls_remaining() == before


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_interrupts_leave_the_filters_of_warnings_as_they_were():
    def compile_often():
        for _ in range(100):
            with codegen.quietly():
                pass

    before = list(warnings.filters)
    interrupt_at_many_points(compile_often)
    assert warnings.filters == before


def test_recursion_through_the_host_goes_back_to_bytecode_when_it_is_deep():
    assert_same_as_cpython(
        """
        import sys
        def dive(n):
            match n:
                case int(0):
                    return 0
                case _:
                    return dive(n - 1) + 1
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(50_000)
        try:
            print(dive(2), dive(3), dive(30_000))
        finally:
            sys.setrecursionlimit(limit)
        """
    )


def test_auto_mode_finds_a_comparison_that_only_a_library_calls():
    notebook = Notebook("auto")
    notebook.run("""
        class Word:
            def __init__(self, digits):
                self.digits = digits
            def weight(self):
                total = 0
                for k in range(30):
                    total += self.digits[k] * (k + 1)
                return total
            def __lt__(self, other):
                return self.weight() < other.weight()
        words = [Word([n * k * 31 % 17 for k in range(30)]) for n in range(600)]
        expected = sorted(words)
        """)
    run_until(
        notebook, "while going():\n    assert sorted(words) == expected", is_native(notebook, "Word.__lt__")
    )


def test_auto_mode_leaves_a_function_of_host_work_alone():
    notebook = Notebook("auto")
    notebook.run("""
        import json
        def encode(n):
            for _ in range(3):
                text = json.dumps(n).strip()
            return text
        """)

    def is_refused():
        verdict = whole_calls(notebook).get("encode", {}).get("verdict")
        return verdict and id(notebook["encode"]) not in redirection.REDIRECTED

    run_until(notebook, "while going():\n    [*map(encode, range(3000))]", is_refused)
    assert whole_calls(notebook)["encode"]["regions"] == []


@pytest.mark.parametrize("steps", [0, 400])
def test_short_calls_stay_native_only_if_that_is_measured_to_be_quicker(steps, monkeypatch):
    monkeypatch.setattr(tiering, "call_repays", lambda *_: True)
    notebook = Notebook("auto")
    notebook.run(f"""
        def mix(x, {", ".join(f"{name}=1" for name in "abcdefghjklmnopq")}):
            if x < 0 or {steps}:
                for i in range({steps}): x = (x * 31 + a) % 1009
            return x
        expected = [*map(mix, range(99))]
        """)

    def is_decided():
        spot = notebook.session.call_spot(notebook["mix"])
        return spot._trial.is_over or "timed" in spot.verdict

    run_until(notebook, "while going():\n    assert [*map(mix, range(99))] == expected", is_decided)
    spot = whole_calls(notebook)["mix"]
    assert spot["regions"][0]["entries"] > 0
    assert (spot["state"] == "native", id(notebook["mix"]) in redirection.REDIRECTED) == (steps > 0,) * 2


def test_a_plain_call_from_a_library_is_native_or_reported():
    notebook = Notebook("auto")
    notebook.run(POLYNOMIAL)
    library = {}
    exec("def drive(f, going):\n    while going():\n        for x in range(999):\n            f(x)", library)
    notebook.namespace["drive"] = library["drive"]

    def is_reported():
        return "3.12" in whole_calls(notebook).get("polynomial", {}).get("verdict", "")

    condition = is_native(notebook, "polynomial") if redirection.REACHES_BYTECODE else is_reported
    run_until(notebook, "drive(polynomial, going)", condition)


SPRINGS = """
    import numpy as np
    from scipy import integrate
    def springs(t, y):
        rate = np.zeros(2)
        for k in range(200):
            rate[1] -= y[0] / 200
        rate[0] = y[1]
        return rate
    """


def test_auto_mode_reaches_a_function_under_solve_ivp():
    """The solver calls it plainly, and lets go of the GIL too often for a sample to find it."""
    notebook = Notebook("auto")
    notebook.run(SPRINGS)
    run_until(
        notebook,
        "while going():\n    integrate.solve_ivp(springs, (0, 20), [1.0, 0.0])",
        is_native(notebook, "springs"),
    )


def test_a_new_cell_has_the_usual_switch_interval_while_jobs_run():
    BACKGROUND.wait()
    usual, started, finish = sys.getswitchinterval(), threading.Barrier(3), threading.Event()
    for submit in (BACKGROUND.submit, BACKGROUND.submit_draft):
        submit(lambda: (started.wait(60), finish.wait(60)))
    started.wait(60)
    during, in_cell = sys.getswitchinterval(), Notebook().run("import sys\nsys.getswitchinterval()")
    finish.set()
    BACKGROUND.wait()
    assert during < in_cell == sys.getswitchinterval() == usual


def test_only_the_real_solver_is_handed_anything_but_the_function():
    notebook = assert_same_as_cpython(
        SPRINGS,
        "integrate.solve_ivp(fun=springs, t_span=(0, 2), y0=[1.0, 0.0], method='DOP853').y.tolist()",
        "integrate.solve_ivp(lambda t: t, (0, 2), [1.0])",
        """
        def solve(solve_ivp):
            return solve_ivp(springs, (0, 2), [1.0, 0.0])
        solve(integrate.solve_ivp).nfev, solve(lambda f, *_: f is springs)
        """,
        """
        class Nosy(integrate.RK45):
            def __init__(self, fun, *rest, **options):
                print(fun is springs)
                super().__init__(fun, *rest, **options)
        integrate.solve_ivp(springs, (0, 2), [1.0, 0.0], args=(), method=Nosy).nfev
        integrate.solve_ivp(springs, (0, 2), [1.0, 0.0], Nosy).nfev
        """,
    )
    assert entries(notebook, "springs") > 10


def test_auto_mode_catches_closures_that_live_for_one_call_of_a_library():
    notebook = Notebook("auto")
    notebook.run("""
        def make(scale):
            def inner(x):
                total = 0
                for k in range(100):
                    total = (total * x + k * scale) % 1009
                return total
            return inner
        """)
    name = "make.<locals>.inner"
    run_until(notebook, "while going():\n    max(range(40), key=make(3))", is_native(notebook, name))
    before = entries(notebook, name)
    notebook.run("n = 0\nwhile n < 3000:\n    n += 1\n    max(range(40), key=make(n))")
    assert entries(notebook, name) - before > 40 * 3000 / 2


def test_errors_of_generators_leave_a_whole_call_as_they_leave_cpythons():
    assert_same_as_cpython(
        """
        def items(n, source):
            for k in range(n):
                yield k if k < 4 else next(source)
        def total(n):
            return sum(items(n, iter(()))) + sum(10 // (k - 3) for k in range(n - 1))
        def caught(n):
            try:
                return total(n)
            except RuntimeError as error:
                return repr(error), repr(error.__cause__)
        def drained(n):
            source = iter([1, 2, 3, 4])
            return sum(next(source) for _ in range(n))
        """,
        "[*map(total, [2, 3, 4, 4, 5])]",
        "[*map(caught, [2, 3, 4, 4, 5, 4, 5])]",
        "[*map(drained, [2, 3, 4, 4, 5])]",
        "[*map(drained, [2, 3, 4, 4, 5])]",
    )
