import pytest

WORK = """
    calls = [0]
    def work(n):
        calls[0] += 1
        s = 0
        for i in range(n):
            s += i
        return s
"""
LOOP = "calls[0] += 1\ns = 0\nfor i in range(100):\n    s += i"


@pytest.mark.parametrize("source", ["%time work(100)", "%%time\ns = work(100)\ns", f"%%time\n{LOOP}\ns"])
def test_time_runs_native_code_once(kernel, source):
    kernel.run(WORK)
    ran = kernel.run(source)
    assert ran.native
    assert "Wall time" in ran.stdout
    assert (ran.result, kernel.evaluate("calls[0]")) == ("4950", 1)


@pytest.mark.parametrize("source", ["%timeit -n 7 -r 3 work(100)", f"%%timeit -n 7 -r 3\n{LOOP}"])
def test_timeit_repeats_native_code(kernel, source):
    kernel.run(WORK)
    ran = kernel.run(source)
    assert "3 runs, 7 loops each" in ran.stdout
    assert kernel.evaluate("calls[0]") == 21
    # The first run of a loop may be over before its region is ready.
    assert ran.native >= 20


def test_a_function_defined_under_time_keeps_its_own_cell(kernel):
    number = kernel.run("%%time\ndef timed_one(): return 1").reply["execution_count"]
    kernel.run("%%time\ndef timed_two(): return 2")
    assert kernel.run("%graph timed_one").shown.startswith(f"# timed_one, from cell {number}:")
