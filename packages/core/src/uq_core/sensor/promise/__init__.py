"""Whether the promise applies, and the `Band` that says so."""
