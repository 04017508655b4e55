"""`uq adapt`: a run that has learnt how a plant differs from its training data."""
