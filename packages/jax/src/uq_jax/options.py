"""The backend's options. This module imports no JAX."""

from typing import Annotated, Literal

from pydantic import Field

from uq_core.options import Listed, Options

Modes = Annotated[Listed[Annotated[int, Field(ge=1, le=4096)]], Field(min_length=1, max_length=3)]


class JaxOptions(Options):
    """What `--set` reaches with `--backend jax`."""

    recipe: Literal["tuned", "published"] = Field(
        "tuned", description="`published` takes the source's scaling, optimiser and quantile loss"
    )
    start: Literal["ridge", "random"] = Field(
        "ridge", description="for histories, begin at the linear baseline; or at random weights"
    )

    width: int = Field(16, ge=1, le=512, description="channels of each Fourier layer")
    layers: int | None = Field(
        None, ge=1, le=16, description="Fourier layers; unset, they suit the inputs"
    )
    head: int = Field(32, ge=1, le=2048, description="hidden units of the output network")
    modes: Modes | None = Field(
        None, description="Fourier modes, for all axes or for each; unset, they suit the grid"
    )
    padding: float = Field(0.125, ge=0, le=1, description="zeros after each axis, as a share of it")
    encoder_width: int = Field(128, ge=1, le=2048, description="hidden units that read a history")
    working_points: int = Field(
        4500, ge=8, description="for histories, the most grid points that the network works on"
    )

    steps: int = Field(12_000, ge=1, le=10**8, description="updates of the base network")
    residual_steps: int = Field(600, ge=1, le=10**8, description="updates of the residual network")
    epochs: int | None = Field(
        None, ge=1, le=100_000, description="passes of the base network, in place of `steps`"
    )
    residual_epochs: int | None = Field(
        None, ge=1, le=100_000, description="in place of `residual_steps`; at most `epochs`"
    )
    batch_size: int = Field(8, ge=1, le=4096, description="samples in each update")
    learning_rate: float = Field(6e-3, gt=0, le=10, description="at its peak")
    weight_decay: float = Field(1e-2, ge=0, le=1, description="AdamW's")
    precision: Literal["float32", "tf32"] = Field(
        "float32", description="of the products in training on a GPU"
    )

    residual_share: float = Field(
        0.1, gt=0, le=0.5, description="of the training samples, kept for the residual network"
    )
    validation_share: float = Field(
        0.04, ge=0, le=0.3, description="kept to choose the best epoch; 0 takes the last"
    )

    @property
    def published(self) -> bool:
        """Whether the recipe is the source's."""
        return self.recipe == "published"
