"""What `--set` reaches. This module does not import torch."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from uq_core.options import DesignOptions, Listed

Width = Annotated[int, Field(ge=1, le=4096)]


class TorchOptions(DesignOptions):
    """What `--set` reaches with `--backend torch`."""

    cell: Literal["gru", "lstm"] = Field("gru", description="the branch for histories: gru or lstm")
    layers: int = Field(2, ge=1, le=16, description="layers of the branch")
    hidden: Width = Field(64, description="width of the branch")
    patch: int = Field(1, ge=1, le=1000, description="time steps that the branch reads at once")
    hysteresis: int = Field(
        0, ge=0, le=16, description="octaves of stop operators that join a history's features"
    )
    recent: int | None = Field(None, ge=1, description="the branch reads only so many last steps")
    head: bool = Field(True, description="end the branch with a linear layer and a linear skip")
    start: Literal["ridge", "random"] = Field(
        "ridge", description="with a head, begin at the closed-form fit; or at random weights"
    )
    refit: bool = Field(
        False, description="with POD modes, let the start learn from the validation samples at last"
    )
    rank: Width = Field(32, description="basis functions, at most")
    basis: Literal["trunk", "pod"] = Field("trunk", description="a trunk network, or POD modes")
    trunk: Listed[Width] = Field((64, 64), min_length=1, max_length=16, description="trunk widths")
    activation: Literal["gelu", "relu", "tanh"] = Field("gelu", description="gelu, relu or tanh")
    fourier: int = Field(0, ge=0, le=16, description="octaves of Fourier features in the trunk")
    scaling: Literal["point", "channel"] = Field(
        "point", description="standardise the fields by point, or by channel"
    )
    dropout: float = Field(0.05, gt=0, le=0.9, description="share of hidden units dropped")
    passes: int = Field(30, ge=2, le=1000, description="frozen dropout masks")
    scale: Literal["dropout", "learned", "both"] = Field(
        "dropout",
        description="the spread of the draws, a learned one, or their geometric mean",
    )

    steps: int = Field(4000, ge=1, le=10**8, description="optimiser steps, if epochs is unset")
    backtest_steps: int | None = Field(
        None, ge=1, le=10**8, description="at most so many for each model of a backtest"
    )
    epochs: int | None = Field(None, ge=1, le=10**6, description="passes over the training data")
    batch: int = Field(64, ge=1, le=65_536, description="samples a step")
    points: int = Field(256, ge=0, description="points that a trunk trains on in a step; 0 for all")
    loss: Literal["mse", "l2", "relative"] = Field(
        "mse",
        description="mse; l2, each field's error norm; or relative, that over the field's norm",
    )
    learning_rate: float = Field(5e-3, gt=0, le=1, description="the peak of the schedule")
    schedule: Literal["cosine", "plateau"] = Field("cosine", description="cosine or plateau")
    weight_decay: float = Field(0.01, ge=0, le=10, description="of AdamW")
    offset_noise: float = Field(
        0.0, ge=0, le=10, description="random sensor offsets in training, in spreads, against drift"
    )
    drift_noise: float = Field(
        0.0, ge=0, le=10, description="the same, in each sensor's own scatter about the field"
    )
    validation: float = Field(0.12, gt=0, le=0.5, description="share held out of training")
    patience: int | None = Field(
        None, ge=1, description="epochs without progress before stopping; half of all if unset"
    )
    precision: Literal["float32", "tf32", "bf16"] = Field(
        "float32", description="of training: tf32 products on a GPU, or the trunk in bf16"
    )
    design_members: int = Field(
        1, ge=1, le=64, description="for designs: operators that are averaged"
    )
    slices: int = Field(32, ge=0, le=1024, description="for designs: of its attention; 0 for none")
    cache_mb: int = Field(1024, ge=0, description="memory for trunk bases at prediction")

    @property
    def starts_from_ridge(self) -> bool:
        """Without a head, a branch cannot begin at zero."""
        return self.head and self.start == "ridge"

    @model_validator(mode="after")
    def _branch_meets_basis(self) -> Self:
        if not self.head and (self.hidden != self.rank or self.basis == "pod"):
            raise ValueError(
                f"With head=false the branch's state is its output, so hidden ({self.hidden}) "
                f"must equal rank ({self.rank}), and basis must be trunk"
            )
        return self
