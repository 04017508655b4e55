"""The user's own model as a backend: an estimator that is fitted here, or one that is trained."""
