"""The live page: its files, and what it asks for."""
