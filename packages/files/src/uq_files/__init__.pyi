from .filling.bands import fill as fill
