"""A seeded search for wrong answers in simulated worlds. docs/audit.md describes it."""
