"""The entry point. Every `uq` command loads it, so it names the other modules as text."""

from uq_core.plugins.specs import BackendSpec, CaseSpec, hookimpl


@hookimpl
def uq_backends() -> list[BackendSpec]:
    return [
        BackendSpec(
            name="neighbours",
            summary="The mean and spread of the most similar training samples",
            implementation="uq_example.neighbours:NeighboursBackend",
            options="uq_example.neighbours:NeighboursOptions",
        )
    ]


@hookimpl
def uq_cases() -> list[CaseSpec]:
    return [
        CaseSpec(
            name="rod",
            summary="Temperature along a rod from the history at its heated end (simulated)",
            implementation="uq_example.rod:load",
            options="uq_example.rod:RodOptions",
            inputs="history",
            geometry="grid",
            presets={"quick": {"samples": 300}},
        )
    ]
