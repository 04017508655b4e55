"""The entry point."""

from uq_core.plugins.specs import CaseSpec, CommandSpec, hookimpl

# On sets of a few hundred samples, POD modes validated better than a trunk network.
POD_BASIS: dict[str, object] = {"basis": "pod", "scaling": "channel"}
# As many modes as the linear baseline keeps, so that the network starts from its equal.
FULL_SIZE = {"rank": 64, "refit": True, "steps": 1500}


@hookimpl
def uq_cases() -> list[CaseSpec]:
    return [
        CaseSpec(
            name="files",
            summary="Your own data: paired samples, a sensor log with fields, or fields alone",
            implementation="uq_files.case:load",
            options="uq_files.options:FilesOptions",
            inputs=None,
            geometry=None,
            takes_data=True,
            reader="uq_files.predicting.readings:read_readings",
            object_reader="uq_files.sources.objects:read_objects",
            mesh_reader="uq_files.predicting.array_readings:read_morphed_mesh",
            design_reader="uq_files.designs.candidates:read_designs",
            network_reader="uq_files.networks.service:NetworkFiles",
            tuning={"torch": {"quick": POD_BASIS, "default": POD_BASIS | FULL_SIZE}},
        )
    ]


@hookimpl
def uq_commands() -> list[CommandSpec]:
    return [
        CommandSpec(
            name="inspect",
            summary="List what a data file holds, and print the command that runs it.",
            implementation="uq_files.commands.signatures:inspect",
        ),
        CommandSpec(
            name="place",
            summary="Plan how many sensors to buy, and where to put them.",
            implementation="uq_files.commands.signatures:place",
        ),
        CommandSpec(
            name="fill",
            summary="Fill the gaps of a record, a grid or a survey, with error bands.",
            implementation="uq_files.commands.signatures:fill",
        ),
    ]
