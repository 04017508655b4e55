"""A Fourier neural operator with a learned error scale (UQNO), in Flax NNX."""
