"""The entry point."""

from uq_core.plugins.specs import BackendSpec, hookimpl

QUICK = {
    "width": 8,
    "layers": 2,
    "head": 16,
    "encoder_width": 32,
    "steps": 300,
    "residual_steps": 60,
    "learning_rate": 1e-2,
}

PAPER = {
    "recipe": "published",
    "width": 32,
    "layers": 4,
    "head": 128,
    "modes": 12,
    "padding": 0,
    "epochs": 120,
    "residual_epochs": 80,
    "batch_size": 32,
    "learning_rate": 1e-3,
    "weight_decay": 0,
    "residual_share": 1 / 3,
    "validation_share": 0,
}


@hookimpl
def uq_backends() -> list[BackendSpec]:
    """Offer the `jax` backend."""
    return [
        BackendSpec(
            name="jax",
            summary="Fourier neural operator with a learned error scale (UQNO)",
            implementation="uq_jax.backend:JaxBackend",
            options="uq_jax.options:JaxOptions",
            inputs=("history", "field"),
            geometries=("grid",),
            calibrator="functional",
            presets={"quick": QUICK, "paper": PAPER},
            published_rule="uq_core.conformal.published:uqno",
            libraries=("jax", "jaxlib", "flax", "optax"),
        )
    ]
