"""Search for wrong answers: `python -m tests.audit --minutes 30`. It exits with 1 on any find."""

import argparse
import itertools
import secrets
import sys
import time

from .networks.search import NetworkDraw
from .own_models import ModelDraw
from .plants.search import PlantDraw
from .search import Draw
from .studies.search import StudyDraw

KINDS = {"fixed": Draw, "networks": NetworkDraw, "plants": PlantDraw, "models": ModelDraw}
KINDS["studies"] = StudyDraw
_IN_TURN = ("networks", "fixed", "plants", "fixed", "models", "studies")


def main() -> int:
    parser = argparse.ArgumentParser(prog="audit", description=__doc__)
    parser.add_argument("--minutes", type=float, help="start no draw after this; 1 if no --count")
    parser.add_argument("--seed", type=int, help="of the first draw; a new one if unset")
    parser.add_argument("--count", type=int, help="stop after so many draws")
    parser.add_argument("--first", action="store_true", help="stop at the first draw with a find")
    parser.add_argument("--only", choices=KINDS, help="draw one kind, and not each in turn")
    given = parser.parse_args()
    first = secrets.randbelow(10**9) if given.seed is None else given.seed
    minutes = given.minutes or (float("inf") if given.count else 1)
    print(f"Auditing simulated worlds from seed {first}.", flush=True)

    start, draws, finds = time.monotonic(), 0, 0
    for seed in itertools.islice(itertools.count(first), given.count):
        draw = KINDS[given.only or _IN_TURN[seed % len(_IN_TURN)]](seed)
        draws += 1
        for find in draw.finds():
            print(draw.describe(find), flush=True)
            finds += 1
        if time.monotonic() - start > 60 * minutes or (finds and given.first):
            break
    print(f"{finds} finds in {draws} draws and {time.monotonic() - start:.0f} s.")
    return int(finds > 0)


if __name__ == "__main__":
    sys.exit(main())
