"""Dates and zones, in the spellings of tables and of the CF conventions."""
