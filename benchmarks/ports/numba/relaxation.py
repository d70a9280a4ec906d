# The functions are decorated.
sweep = njit(sweep)
solve = njit(solve)
