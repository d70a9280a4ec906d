"""Internal: all run-time state. The session module, the interpreter, tiering and guards."""
