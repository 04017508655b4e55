"""How backends, cases and calibrators are declared and found."""
