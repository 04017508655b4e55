"""What the user's files hold, by name: arrays, tables and their columns."""
