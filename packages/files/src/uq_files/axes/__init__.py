"""What an axis of a file says: its name, its ticks and its times."""
