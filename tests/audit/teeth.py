"""Whether the audit finds known faults: `python -m tests.audit.teeth --seed 0 --count 60`.

Each mend is taken out of a copy of the source, and the audit is run on that copy. All copies get
the same draws, which must find nothing in the source as it is.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .mends import REMOVALS, Removal

ROOT = Path(__file__).parents[2]


def first_find(removal: Removal, seed: int, count: int) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        for source in ROOT.glob("packages/*/src"):
            shutil.copytree(source, folder, dirs_exist_ok=True)
        file = Path(folder, removal.file)
        text = file.read_text()
        if removal.old not in text:
            raise SystemExit(f"{removal.file} no longer holds {removal.old!r}. Update mends.py.")
        file.write_text(text.replace(removal.old, removal.new))
        search = ["-m", "tests.audit", "--first", f"--seed={seed}", f"--count={count}"]
        search.append("--only=fixed")  # the other kinds run little of the mended code
        done = subprocess.run(
            [sys.executable, *search],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": folder},
            capture_output=True,
            text=True,
            check=False,
        )
    if " finds in " not in done.stdout:
        raise SystemExit(done.stderr)
    return next((line for line in done.stdout.splitlines() if line.startswith("Seed")), None)


def main() -> None:
    parser = argparse.ArgumentParser(prog="teeth", description=__doc__)
    parser.add_argument("mends", nargs="*", default=list(REMOVALS), help="all, unless named")
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--count", type=int, default=60, help="the most draws for each mend")
    given, found = parser.parse_args(), 0
    for name in given.mends:
        find = first_find(REMOVALS[name], given.seed, given.count)
        print(f"{name}: {find or 'NOT FOUND'}", flush=True)
        found += find is not None
    print(f"The audit found {found} of {len(given.mends)}.")


if __name__ == "__main__":
    main()
