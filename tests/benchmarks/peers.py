"""This project and its peers on the same work, as rows of the table in docs/performance.md."""

import argparse
import os
from importlib import import_module
from pathlib import Path

from measuring import CPU_TIME, HEADER

ROWS = (
    "calls",
    "main_job",
    "dose_race",
    "fno_step",
    "quantiles",
    "darcy_race",
    "calibration",
    "prediction",
    "records",
    "records_placement",
    "growth",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--five", type=Path, help="the five-station counts.txt and dose.nc")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; not in races")
    arguments = parser.parse_args()
    os.environ[CPU_TIME] = "1" if arguments.cpu_time else ""
    print(HEADER)
    for row in arguments.only:
        import_module(row).main(arguments)
