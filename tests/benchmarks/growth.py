"""Every call, at one size and at ten times that, beside the bare work. The data is simulated."""

import tempfile
from pathlib import Path

import field_jobs
import twin_jobs
from measuring import command, duration, timed

# What makes the jobs, the smaller size, and what the size counts.
FAMILIES = (
    (twin_jobs.learning, 1000, "steps"),
    (twin_jobs.operating, 500, "windows"),
    (twin_jobs.serving, 6, "windows"),
    (twin_jobs.pushing, 50, "rows"),
    (twin_jobs.on_many_points, 4000, "points"),
    (field_jobs.arrays, 500, "samples"),
    (field_jobs.stations, 50, "stations"),
    (field_jobs.places, 10_000, "places"),
    (field_jobs.gappy_record, 500, "steps"),
    (field_jobs.gappy_image, 10_000, "pixels"),
    (field_jobs.designs, 40, "designs"),
)
COLUMNS = ("work", "smaller size", "beside", "that", "in Python", "as a command", "growth")


def measure(jobs, size):
    """Yield each job with its times: the bare work, the call, and the command if there is one."""
    with tempfile.TemporaryDirectory() as folder:
        for job in jobs(Path(folder), size):
            times = [timed(job.bare, 3), timed(job.call, job.repeats)]
            times += [command(*job.words)] if job.words else []
            yield job, [result.seconds for result in times]


def main(arguments):
    print()
    print(*COLUMNS, sep=" | ")
    print(*("---" for _ in COLUMNS), sep=" | ")
    for jobs, size, counted in FAMILIES:
        smaller, larger = (list(measure(jobs, own)) for own in (size, 10 * size))
        for (job, small), (_, large) in zip(smaller, larger, strict=True):
            pairs = list(zip(small, large, strict=True))
            cells = [", ".join(map(duration, pair)) for pair in pairs]
            cells += [] if job.words else [""]
            growth = max(slow / quick for quick, slow in pairs[1:])
            row = (job.work, f"{size:,} {counted}", job.beside, *cells, f"{growth:.1f}")
            print(*row, sep=" | ", flush=True)
