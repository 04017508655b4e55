"""Sequential DeepONet with Monte Carlo dropout."""
