# The function is decorated.
edit_distance = njit(edit_distance)
