"""An example plugin for uq."""
