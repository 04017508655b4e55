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
ISO = "%Y-%m-%d %H:%M:%S"
WORDS = ["Good", "Bad"]
# The form of the dates, the marks of quality, and the column that the rows are sorted by.
FORMS = {
    "ISO dates, words for quality": (ISO, WORDS, "step"),
    "the same, tag after tag": (ISO, WORDS, "tag"),
    "US dates, OPC's numbers": ("%m/%d/%Y %I:%M:%S %p", [192, 0], "step"),
    "each tag on its own clock": (None, WORDS, "step"),
    "the same, in the order of arrival": (None, WORDS, "time"),
}


def export(path, rows, form, marks, order):
    rng = np.random.default_rng(0)
    step, tag = np.divmod(np.arange(rows), TAGS)
    if order == "tag":
        tag, step = np.divmod(np.arange(rows), rows // TAGS)
    times = pd.date_range("2024-01-01", periods=rows // TAGS, freq="min")
    if form is None:
        stamps = times.values[step] + rng.integers(0, 5000, rows).astype("m8[ms]")
        if order == "time":
            stamps, tag = np.sort(stamps), tag[np.argsort(stamps)]
        texts = np.datetime_as_string(stamps, "ms")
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
    """Of all processors together, and by the clock."""
    start = np.array([time.process_time(), time.perf_counter()])
    action(path)
    return [time.process_time(), time.perf_counter()] - start


def as_sensors(path):
    """The times are parsed, bad readings are gaps, and each tag has a column."""
    assert widened(read_tables([path], path.name, UNSTATED)).shape[1] == TAGS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    print("export | pandas.read_csv, CPU | by the clock | ratio, CPU | by the clock")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.csv")
        for name, form in FORMS.items():
            export(path, rows, *form)
            tries = [[seconds(read, path) for read in (pd.read_csv, as_sensors)] for _ in range(3)]
            theirs, ours = np.min(tries, axis=0)
            cells = [f"{own:.2f} s" for own in theirs] + [f"{own:.1f}" for own in ours / theirs]
            print(name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
