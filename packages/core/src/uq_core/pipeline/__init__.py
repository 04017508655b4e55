"""The steps from a case to a run folder."""
