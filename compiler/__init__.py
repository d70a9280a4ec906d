"""Internal: graphs in, graphs or native code out. Nothing here holds run-time state."""
