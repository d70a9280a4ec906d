"""The LLVM back end. Only `jit` imports llvmlite, and only when something is compiled."""
