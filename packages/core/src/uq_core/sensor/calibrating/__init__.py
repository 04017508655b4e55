"""From a predictor and samples that it has not seen, to a band for each window."""
