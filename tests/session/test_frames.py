"""Writing a region's variables back to the real frame."""

import sys

from cellgraph.session.frames import write_variables


def test_a_cell_that_is_assigned_meanwhile_keeps_its_new_value():
    closed = 0

    class Resource:
        def __del__(self):
            nonlocal closed
            closed += 1

    resource = Resource()
    write_variables(sys._getframe(), {"resource": None})
    assert (resource, closed) == (None, 1)
