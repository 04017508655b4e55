"""`uq inspect` and `uq place`."""
