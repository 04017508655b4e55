"""The user's own data as a case."""
