"""`uq run` and `uq calibrate` for a network of stations."""
