"""The files that `uq predict` is given."""
