"""Which results of an OpenFOAM case reach its end: the reconstructed ones or the processors'."""

import re
from pathlib import Path

from uq_core.errors import InputError
from uq_files.formats.guards import check_file_size, check_inside
from uq_files.formats.solver_files.openfoam import NUMBER, check_whole, time_of

_END_TIME = re.compile(rf"(?m)(?:^|;)[ \t]*endTime\s+({NUMBER})\s*;")


def is_decomposed(folder: Path, notes: list[str]) -> bool:
    """Whether to read the processors' folders. Refuses what would be read only in part."""
    own = _results(folder)
    parts = {part: _results(part) for part in _processors(folder)}
    theirs = {time: names for results in parts.values() for time, names in results.items()}
    if not (own or theirs):
        raise InputError(f"{folder} has no results after time 0. Run the solver first.")
    # reconstructPar may have been given only some fields, or stopped halfway through a time.
    wanted = set().union(*own.values())
    done = {time for time, names in own.items() if names >= theirs.get(time, set()) & wanted}
    end = max([*own, *theirs])
    mend = f"reconstructPar -case {folder}"
    if end in done:
        check_whole(folder, [folder])
        if left := theirs.keys() - done:
            notes.append(
                f"{folder.name} has {len(left):,} earlier times that are not reconstructed, and "
                f"were not read. To add them, run {mend}."
            )
        return False
    if any(part.name.startswith("processors") for part in parts):
        raise InputError(
            f"{folder} holds time {end:g} only in the collated format, which is not read. "
            f"Run {mend} -fileHandler collated."
        )
    for part, results in parts.items():
        if odd := [time for time in theirs if results.get(time) != theirs[time]]:
            raise InputError(
                f"The processors of {folder} differ in what they wrote at time {min(odd):g}, as "
                f"{part.name} shows. Let the solver finish, or delete that time from all of them."
            )
    if lost := own.keys() - theirs.keys():
        raise InputError(
            f"{folder} is partly reconstructed: only its processors hold time {end:g}, and they "
            f"lack time {min(lost):g}. Run {mend}."
        )
    check_whole(folder, list(parts))
    notes.append(
        f"{folder.name} is not reconstructed up to time {end:g}, so its {len(parts)} processors' "
        "results were read, with the cells in their order."
    )
    return True


def early_ends(folders: list[Path]) -> list[str]:
    """A steady solver stops once it converges, so an early end is told and not refused."""
    early = []
    for folder in folders:
        control = folder / "system" / "controlDict"
        times = [time for part in (folder, *_processors(folder)) for time in _results(part)]
        if times and control.is_file():
            check_inside(control, folder, folder)
            check_file_size(control)
            ends = _END_TIME.findall(control.read_text("latin-1"))
            if ends and max(times) < float(ends[-1]) - 1e-5 * abs(float(ends[-1])):
                early.append(f"{folder.name} at {max(times):g} of {ends[-1]}")
    note = (
        f"The results of {len(early):,} of {len(folders):,} cases stop before their endTime: "
        f"{', '.join(early[:5])}. Check that they converged, and were not cut short."
    )
    return [note] if early else []


def _processors(folder: Path) -> list[Path]:
    parts = sorted(part for part in folder.glob("processor*") if part.is_dir())
    return [part for part in parts if re.fullmatch(r"processors?\d[\d_-]*", part.name)]


def _results(folder: Path) -> dict[float, set[str]]:
    """The fields of each time."""
    return {
        time_of(time): {f.name.removesuffix(".gz") for f in time.iterdir() if f.is_file()}
        for time in folder.iterdir()
        if time_of(time) and time.is_dir()
    }
