"""Internal: graphs in, graphs or native code out. The state of a notebook is the session's."""
