"""How long a historian's export takes to become sensors, beside pandas: python historian.py

The export is simulated. It has a row for each time and tag, with a value and a quality.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from uq_core.data.table_options import UNSTATED
from uq_files.formats.tables import read_tables
from uq_readers import widened

TAGS = 100
FORMS = {
    "ISO dates, words for quality": ("%Y-%m-%d %H:%M:%S", ["Good", "Bad"], False),
    "the same, tag after tag": ("%Y-%m-%d %H:%M:%S", ["Good", "Bad"], True),
    "US dates, OPC's numbers": ("%m/%d/%Y %I:%M:%S %p", [192, 0], False),
    "each tag on its own clock": ("%Y-%m-%dT%H:%M:%S.%f", ["Good", "Bad"], None),
}


def export(path, rows, form, marks, by_tag):
    rng = np.random.default_rng(0)
    step, tag = np.divmod(np.arange(rows), TAGS)
    if by_tag:
        tag, step = np.divmod(np.arange(rows), rows // TAGS)
    times = pd.date_range("2024-01-01", periods=rows // TAGS, freq="min")
    if by_tag is None:
        texts = np.datetime_as_string(
            times.values[step] + rng.integers(0, 5000, rows).astype("m8[ms]"), "ms"
        )
    else:
        texts = pd.Categorical.from_codes(step, times.strftime(form))
    columns = {
        "Timestamp": texts,
        "TagName": pd.Categorical.from_codes(tag, [f"UNIT1.TT{at:03}.PV" for at in range(TAGS)]),
        "Value": rng.normal(300, 20, rows).round(3),
        "Quality": pd.Categorical.from_codes((rng.random(rows) < 0.01).astype(int), marks),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def seconds(action, path):
    start = time.perf_counter()
    action(path)
    return time.perf_counter() - start


def read(path):
    """The times are parsed, and bad readings are gaps."""
    return read_tables([path], path.name, UNSTATED, ())


def as_sensors(path):
    assert widened(read(path)).shape[1] == TAGS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    print("export | pandas.read_csv | ratio: read | ratio: with a column for each tag")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.csv")
        for name, form in FORMS.items():
            export(path, rows, *form)
            actions = (pd.read_csv, read, as_sensors)
            theirs, *ours = np.min(
                [[seconds(action, path) for action in actions] for _ in range(3)], axis=0
            )
            print(
                name,
                f"{theirs:.2f} s",
                *(f"{own / theirs:.1f}" for own in ours),
                sep=" | ",
                flush=True,
            )


if __name__ == "__main__":
    main()
