"""The reasons for leaving a place in bytecode that are given in several modules, or that `%explain` knows."""

FAILED = "the compiler failed"
OUT_OF_REACH = "before Python 3.12, a plain call from bytecode that is not instrumented cannot be redirected"
SUSPENDS = "it is a generator or coroutine"
TOO_DEEP = "it is nested too deeply"
TOO_LITTLE = "too little of its work would be native"
TOO_SHORT = "each run of it is too short to repay entering native code"
UNSETTLED = "its types or paths kept changing"
