# The functions are decorated.
spring = njit(spring)
chain = njit(chain, error_model="numpy")
