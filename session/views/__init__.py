"""What `%graph` and `cellgraph.graph` show. Nothing here is imported until it is asked for."""
