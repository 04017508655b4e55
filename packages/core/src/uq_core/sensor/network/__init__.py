"""A run in which every station is a sensor, and which answers at any place."""
