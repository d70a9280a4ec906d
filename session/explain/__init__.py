"""`%explain`: what the session recorded, in the terms of the user's own source."""
