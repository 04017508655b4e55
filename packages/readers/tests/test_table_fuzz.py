"""A damaged table is read or refused in words. It never raises anything else."""

from contextlib import suppress

import numpy as np
import pytest

from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Step
from uq_core.errors import InputError
from uq_readers import cells_in
from uq_readers.matching.readings import table_observations

TABLES = [
    "time,a,b\n2024-01-13 00:00,1.5,2\n2024-01-13 01:00,2.5,3\n2024-01-13 02:00,3.5,4\n",
    "Rig 4\nTime zone: Europe/Berlin\nDatum;Zeit;a;b\n31.10.2021;01:00;1,5;2\n"
    "31.10.2021;02:00;2,5;3\n31.10.2021;02:00;1.000,5;4\nTotal;;5;6\n",
    "ts,tag,value,unit,quality\n1705104000,a,1,K,192\n1705104000,b,2,K,0\n1705107600,a,3,K,192\n"
    "1705107600,b,4,degC,192\n",
    "#YY MM DD hh mm a b\n#yr mo dy hr mn K K\n2024 01 13 00 00 1.5 2\n2024 01 13 01 00 2.5 3\n",
    "year,doy,HHMM,a,a_flag,b,tz\n2024,12,2300,1,ok,2,UTC+1\n2024,12,2400,1,bad,2,UTC+1\n",
    '"TOA5","x"\n"TIMESTAMP","a","b"\n"TS","K","K"\n"","Avg","Avg"\n"1/13/24 1:00 PM",1,2\n',
    "% Model,x.mph\n% x,a (K) @ t=0,a (K) @ t=1\n0,1,2\n1,3,4\n",
    "date,station,lat,lon,T\n2024011300,a,50,8,1\n2024011300,b,51,9,2\n2024011301,a,50,8,3\n",
]
PIECES = [*',;\t"\n #%-+:/.[]()09\0é', "", "\n\n", "nan", "inf", "1e999", "99999999999999999999"]
PIECES += ["24:00", "time", "a", "0000", "True", "Z", "Feb", "9999-12-31", "quality", "month"]
SENSORS = Histories((Quantity("a", "K"), Quantity("b")), 1, Step(3600))


def damaged(rng):
    text = TABLES[rng.integers(len(TABLES))]
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(text) + 1)
        end = start + rng.choice([0, 1, 1, 2, 5, 20, 200])
        text = text[:start] + PIECES[rng.integers(len(PIECES))] + text[end:]
    return text


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_table_is_read_or_clearly_refused(seed):
    rng = np.random.default_rng(seed)
    read = 0
    for text in (damaged(rng) for _ in range(150)):
        with suppress(InputError):
            observed = table_observations(cells_in(text, "the log"), SENSORS, "")
            assert not np.isinf(observed.inputs).any(), text
            read += 1
    assert read > 5
