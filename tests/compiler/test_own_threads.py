"""A thread that stayed counted as ours after its end would hide one of the user's from the teams."""

import sys

import pytest

from scripts import run_script

SCRIPT = """
    import _thread, resource, sys, time
    from cellgraph.compiler.native.own_threads import HARMLESS, start_own_thread

    def run(work):
        start_own_thread(work)
        time.sleep(0.1)
        while _thread._count():
            time.sleep(0.01)

    sys.unraisablehook = id
    HARMLESS.append(None)  # This stands for another thread.
    run(int)  # It leaves its stack for the next.
    {}
    print(len(HARMLESS))
"""
STARVED = """
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (1, limits[1]))
    try:
        run(lambda: None)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
"""


@pytest.mark.parametrize("work", ["lambda: None", "lambda: 1 / 0", "iter(()).__next__"])
def test_a_thread_is_counted_out_once_however_its_work_ends(tmp_path, work):
    assert run_script(tmp_path, SCRIPT.format(f"run({work})")) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a limit on the address space")
def test_a_thread_with_no_memory_for_a_frame_is_counted_out(tmp_path):
    assert run_script(tmp_path, SCRIPT.format(STARVED)) == 1
