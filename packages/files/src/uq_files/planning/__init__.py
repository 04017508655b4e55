"""Choosing where sensors go, and showing what each further one gains."""
