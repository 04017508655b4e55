"""The draws in which every station is a sensor."""
