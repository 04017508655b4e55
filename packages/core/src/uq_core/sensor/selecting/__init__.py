"""What the user asks to see of a band: the field, chosen points or derived quantities."""
