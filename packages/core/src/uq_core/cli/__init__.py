"""The `uq` command. Heavy libraries are imported inside the commands, to start quickly."""
