# The function is decorated.
checksums = njit(checksums)
