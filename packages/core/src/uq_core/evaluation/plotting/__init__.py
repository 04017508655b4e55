"""What `plot()` draws, on axes that the user may pass."""
