"""The checks. Importing their modules registers them."""

from . import agreement, claim, invariance, reports, soundness
from .base import RUN_CHECKS, SPELL_CHECKS, ByChance, Wrong

__all__ = [
    "RUN_CHECKS",
    "SPELL_CHECKS",
    "ByChance",
    "Wrong",
    "agreement",
    "claim",
    "invariance",
    "reports",
    "soundness",
]
