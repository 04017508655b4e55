"""Connecting to a plant: its readings come in, and the status may go back."""
