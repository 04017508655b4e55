"""A saved run in use: predictions, derived quantities and late truth."""
