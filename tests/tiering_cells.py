"""What the tests of tiering and of the modes share."""

import cellgraph

SUM = "def total(n):\n    s = 0\n    for i in range(n):\n        s += i * i % 7\n    return s"


def change_in(name, action):
    before = cellgraph.counters()[name]
    action()
    return cellgraph.counters()[name] - before
