"""Looking at another thread's stack leaves no trace that the thread could see."""

import gc
import sys
import threading
import time

from cellgraph.session.glimpses import glimpse


def test_the_collector_stays_as_the_watched_thread_sets_it():
    watched, looks, is_done = threading.get_ident(), [], threading.Event()

    def look():
        while not is_done.is_set():
            looks.append(glimpse(watched) is not None)

    interval, looker, surprises = sys.getswitchinterval(), threading.Thread(target=look), 0
    sys.setswitchinterval(1e-5)
    looker.start()
    try:
        for _ in range(1000):
            for switch, is_on in ((gc.disable, False), (gc.enable, True)):
                switch()
                time.sleep(0)
                surprises += gc.isenabled() != is_on
    finally:
        is_done.set()
        looker.join()
        sys.setswitchinterval(interval)
        gc.enable()
    assert (surprises, any(looks)) == (0, True)
