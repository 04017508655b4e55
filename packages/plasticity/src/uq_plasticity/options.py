"""The settings of the plasticity case."""

from pydantic import Field

from uq_core.data.splits import Shares
from uq_core.generation import GenerationOptions


class PlasticityOptions(GenerationOptions):
    elements: int = Field(4756, ge=24, le=100_000, description="elements wanted in the whole mesh")
    substeps: int = Field(1, ge=1, le=64, description="parts to cut each load increment into")
    samples: int = Field(5000, ge=3, le=1_000_000, description="simulations in all")
    split: Shares = Field((80, 10, 10), description="training, calibration and test shares")
    min_test: int = Field(0, ge=0, description="fewest test samples; training gives up the rest")
