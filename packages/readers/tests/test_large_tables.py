"""A large file is read by a quicker way, which must give what the general one gives."""

import numpy as np
import pytest

from uq_readers import cells_in, interpreted, read_cells, read_text

ROWS = 270_000
TIMES = np.datetime_as_string(np.datetime64("2024-01-01") + np.arange(ROWS).astype("m8[m]"))
LINES = [f"{time};0{at % 7};{at % 1000},25;Good" for at, time in enumerate(TIMES)]
MIDDLE = "2020-01-01T00:00;{};{};Good"


@pytest.mark.parametrize(
    ("above", "middle", "below", "encoding"),
    [
        ("Plant 4\r\n\r\n", ("01", "1,5"), "", "utf-8-sig"),
        pytest.param('A 2" pipe\n', ("01", "1,5"), "", "utf-8", marks=pytest.mark.slow),
        pytest.param("", ("Süd", "1,5"), "", "cp1252", marks=pytest.mark.slow),
        ("", ("01", "1.000,5"), "", "utf-8"),
        ("", ("01", "1,5"), "\nTotal;;5;\n", "utf-8"),
    ],
)
def test_a_large_file_gives_what_its_text_gives(tmp_path, above, middle, below, encoding):
    rows = [*LINES[: ROWS // 2], MIDDLE.format(*middle), *LINES[ROWS // 2 :]]
    path = tmp_path / "log.csv"
    path.write_bytes("\n".join([above + "time;tag;value;quality", *rows, below]).encode(encoding))
    assert path.stat().st_size > 2**23
    quick, general = map(interpreted, (read_cells(path), cells_in(read_text(path), "the log")))
    assert quick.frame.equals(general.frame)
    assert len(quick.frame) == ROWS + 1
